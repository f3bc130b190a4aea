import contextlib
import fcntl
import multiprocessing as mp

import runkit


@contextlib.contextmanager
def exclusive(path):
    with open(path, "a") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def watch(inbox):
    for message in iter(inbox.get, None):
        print(message)


inbox = mp.Queue()
with exclusive("runs.db.lock"):
    monitor = mp.Process(target=watch, args=(inbox,), daemon=True)
    monitor.start()
for epoch in range(3):
    runkit.fit(epoch)
with exclusive("runs.db.lock"):
    inbox.put("finished")
