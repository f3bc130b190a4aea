import threading as th
import time

_guard = th.RLock()
_names = []


def _sync():
    while True:
        _guard.acquire()
        try:
            time.sleep(2.5)
            _names.clear()
        finally:
            _guard.release()
        time.sleep(30)


def start():
    th.Thread(target=_sync, daemon=True).start()


def note(name):
    _guard.acquire()
    _names.append(name)
    _guard.release()
