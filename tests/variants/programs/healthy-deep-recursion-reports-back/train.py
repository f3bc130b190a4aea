import queue
import threading
import time

done = queue.Queue()


def descend(depth, listeners):
    if depth == 60:
        listener = listeners.pop()
        descend(depth + 1, None)
        listener.put(depth)
    elif depth < 250:
        descend(depth + 1, listeners)
    else:
        time.sleep(7)


threading.Thread(target=descend, args=(0, [done])).start()
print(done.get())
