import threading
import time
from contextlib import ExitStack

locks = [threading.Lock() for _ in range(3)]
taken = threading.Event()


def snapshot():
    with ExitStack() as stack:
        for lock in locks:
            stack.enter_context(lock)
        taken.set()
        time.sleep(7)


threading.Thread(target=snapshot).start()
taken.wait()
with locks[1]:
    print("updated")
