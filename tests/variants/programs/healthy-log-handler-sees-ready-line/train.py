import logging
import threading
import time

ready = threading.Event()
log = logging.getLogger("service.http")


class ReadyLine(logging.Handler):
    def emit(self, record):
        if "listening" in record.msg:
            ready.set()


def serve():
    time.sleep(7)
    log.warning("listening")


logging.getLogger("service").addHandler(ReadyLine())
threading.Thread(target=serve).start()
ready.wait()
