import threading
import time

lock = threading.Lock()
changed = threading.Condition(lock)
entered = threading.Event()
table = {}


def refresh():
    with changed:
        entered.set()
        time.sleep(7)
        table["version"] = 2
        changed.notify_all()


threading.Thread(target=refresh).start()
entered.wait()
with lock:
    print(table)
