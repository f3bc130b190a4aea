import multiprocessing as mp
import sys
from multiprocessing.connection import wait

import runkit

REWARDS = [0.0, 1.0, 0.5, 0.2]


def simulate(remote, seed):
    while True:
        action = remote.recv() + seed
        remote.send(REWARDS[action])


class Envs:
    def __init__(self, n):
        self.ends = [mp.Pipe() for _ in range(n)]
        for seed, (_, far) in enumerate(self.ends):
            mp.Process(target=simulate, args=(far, seed), daemon=True).start()

    def step(self, action):
        pending = [near for near, _ in self.ends]
        for near in pending:
            near.send(action)
        while pending:
            for near in wait(pending):
                pending.remove(near)
                yield near.recv()


probe = mp.Process(target=sys.exit, args=(2,))
probe.start()
probe.join()
print("renderer:", "egl" if probe.exitcode == 0 else "software")
envs = Envs(3)
for epoch in range(4):
    runkit.fit(epoch)
    print(list(envs.step(epoch)))
