import multiprocessing as mp

import runkit


class Actor:
    def __init__(self):
        self.inbox, self.outbox = mp.Queue(), mp.Queue()
        mp.Process(target=self.loop, daemon=True).start()

    def loop(self):
        for fn, arg in iter(self.inbox.get, None):
            self.outbox.put(fn(arg))

    def apply(self, fn, arg):
        self.inbox.put((fn, arg))
        return self.outbox.get()


def scaled(k):
    return lambda x: k * x


actor = Actor()
for epoch in range(5):
    runkit.fit(epoch)
    actor.apply(abs if epoch < 3 else scaled(2), epoch)
