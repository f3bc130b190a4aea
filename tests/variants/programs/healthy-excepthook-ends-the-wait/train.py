import threading
import time

failed = threading.Event()


def connect():
    time.sleep(7)
    raise ConnectionError("the cache is not there")


threading.excepthook = lambda _: failed.set()
threading.Thread(target=connect).start()
failed.wait()
print("going on without the cache")
