"""Tell the thread to stop, and join it. (daemon=True also ends the wait, but can lose the last messages.)"""

import queue
import threading

messages = queue.Queue()


def write_log():
    while (message := messages.get()) is not None:
        print(message)


logger = threading.Thread(target=write_log, name="logger")
logger.start()
try:
    for epoch in range(3):
        messages.put(f"epoch {epoch} done")
finally:
    messages.put(None)
    logger.join()
