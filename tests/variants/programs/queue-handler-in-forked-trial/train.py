import logging
import logging.handlers
import multiprocessing as mp
import queue


class Lossless(logging.handlers.QueueHandler):
    def enqueue(self, record):
        self.queue.put(record)


records = queue.Queue(16)
logging.handlers.QueueListener(records, logging.StreamHandler()).start()
log = logging.getLogger("sweep")
log.addHandler(Lossless(records))
log.setLevel("INFO")


def trial(steps):
    for step in range(steps):
        log.info("trial step %d", step)


for budget in (4, 8, 32):
    proc = mp.Process(target=trial, args=(budget,))
    proc.start()
    proc.join()
    log.info("budget %d done", budget)
