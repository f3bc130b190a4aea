import threading
import time
import weakref

slots = threading.Semaphore(1)


class Batch:
    size = 4096


def allocate():
    slots.acquire()
    batch = Batch()
    weakref.finalize(batch, slots.release)
    return batch


def upload(batch):
    time.sleep(7)
    print("uploaded", batch.size)


threading.Thread(target=upload, args=(allocate(),)).start()
print("allocated", allocate().size)
