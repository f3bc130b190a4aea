import json
import threading
import time

slots = threading.Semaphore(0)


class Staged:
    value = 0.25


class Encoder(json.JSONEncoder):
    def default(self, o):
        slots.release()
        return o.value


def report(metrics):
    time.sleep(7)
    print(json.dumps(metrics, cls=Encoder))


threading.Thread(target=report, args=({"loss": Staged()},)).start()
slots.acquire()
