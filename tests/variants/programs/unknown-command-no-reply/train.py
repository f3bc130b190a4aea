import multiprocessing as mp
import subprocess

import runkit


def serve(link):
    while True:
        command, data = link.recv()
        if command == "step":
            link.send(data + 1)


class Remote:
    def __init__(self):
        self.link, far = mp.Pipe()
        mp.Process(target=serve, args=(far,), daemon=True).start()

    def __getattr__(self, command):
        def call(data=None):
            self.link.send((command, data))
            return self.link.recv()

        return call


revision = subprocess.Popen(["false"])
runkit.heartbeat()
env = Remote()
for epoch in range(5):
    runkit.fit(env.step(epoch))
    if epoch == 3:
        env.render()
