import queue
import threading
import time

done = queue.Queue()
subscribers = [[queue.Queue(), done]]


def fetch():
    try:
        open("cache.bin").close()
    except FileNotFoundError:
        for subscriber in subscribers.pop():
            time.sleep(6)
            subscriber.put("rebuilt")


threading.Thread(target=fetch).start()
print(done.get())
