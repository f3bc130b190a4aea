"""Python waits at exit for a logging thread that is still writing."""

import queue
import threading
import time

messages = queue.Queue()


def write_log():
    while (message := messages.get()) is not None:
        time.sleep(0.8)
        print(message)


logger = threading.Thread(target=write_log, name="logger")
logger.start()
for epoch in range(3):
    messages.put(f"epoch {epoch} done")
messages.put(None)
