import queue
import threading
import time


def retry(error):
    time.sleep(7)
    error.args[1].put("second try worked")


replies = queue.Queue()
threading.Thread(target=retry, args=(Exception("throttled", replies),)).start()
print(replies.get())
