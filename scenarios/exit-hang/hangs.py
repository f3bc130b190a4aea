"""Training is over, but Python waits at exit for a logging thread that nobody told to stop."""

import queue
import threading

messages = queue.Queue()


def write_log():
    while (message := messages.get()) is not None:  # <- here
        print(message)


logger = threading.Thread(target=write_log, name="logger")  # <- here
logger.start()  # <- here
for epoch in range(3):
    messages.put(f"epoch {epoch} done")
