import multiprocessing as mp

import runkit


class Client(mp.Process):
    def __init__(self, patience, round_end):
        super().__init__()
        self.patience, self.round_end = patience, round_end

    def run(self):
        for epoch in range(6):
            runkit.fit(epoch)
            if epoch >= self.patience:
                break
            self.round_end.wait()


meeting = mp.Barrier(3)
clients = [Client(p, meeting) for p in (9, 3, 9)]
for c in clients:
    c.start()
runkit.heartbeat()
for c in clients:
    c.join()
