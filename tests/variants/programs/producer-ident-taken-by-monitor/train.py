import os
import queue
import threading
import time

rows = queue.Queue()


def send(row):
    rows.put(row)


def produce():
    for row in range(3):
        send(row)


def monitor():
    while True:
        print(os.getloadavg())
        time.sleep(1)


producer = threading.Thread(target=produce, name="producer")
producer.start()
producer.join()
threading.Thread(target=monitor, daemon=True).start()
while rows.get() is not None:
    pass
