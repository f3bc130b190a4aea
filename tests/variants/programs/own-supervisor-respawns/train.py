import multiprocessing as mp
import time

import runkit


def serve(weights, answers):
    with open(weights) as f:
        answers.put(f.read())


class Service:
    def __init__(self, weights):
        self.weights, self.answers = weights, mp.Queue()
        runkit.background(self.keep_alive, name="supervisor")

    def keep_alive(self):
        while True:
            proc = mp.Process(target=serve, args=(self.weights, self.answers), daemon=True)
            proc.start()
            proc.join()
            time.sleep(0.5)

    def ask(self):
        return self.answers.get()


runkit.fit(0)
print(Service("reward.bin").ask())
