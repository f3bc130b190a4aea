import threading
import time
from concurrent.futures import Future

pending = {}


def fetch(key):
    time.sleep(7)
    return key.upper()


def resolve(key):
    pending.pop(key).set_result(fetch(key))


def request(key):
    future = pending[key] = Future()
    threading.Thread(target=resolve, args=(key,)).start()
    return future


print(request("vocabulary").result())
