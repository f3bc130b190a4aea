import queue

import runkit


class Sync:
    def __init__(self):
        self.jobs = queue.LifoQueue()
        runkit.background(self.work, name="sync")

    def work(self):
        while True:
            name, tries = self.jobs.get()
            if name == 3 and not tries:
                self.jobs.put((name, tries + 1))
                continue
            self.jobs.task_done()

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.jobs.join()


runkit.get_logger()
runkit.status_server()
sync = Sync()
for epoch in range(6):
    with sync:
        runkit.fit(epoch)
        sync.jobs.put((epoch, 0))
