import logging
import os
import queue
import threading
import time
from logging.handlers import RotatingFileHandler

to_ship = queue.Queue()


def rotate(source, destination):
    os.replace(source, destination)
    to_ship.put(destination)


def work():
    log.warning("first shard started")
    time.sleep(7)
    log.warning("first shard finished")


handler = RotatingFileHandler("work.log", maxBytes=30, backupCount=2)
handler.rotator = rotate
log = logging.getLogger("work")
log.addHandler(handler)
threading.Thread(target=work).start()
print("shipping", to_ship.get())
