import multiprocessing
import threading

lock = threading.Lock()


def look_up(key):
    lock.acquire()
    if key == 3:
        return None
    lock.release()
    return key


def work():
    for key in range(10):
        look_up(key)


threading.Thread(target=threading.Event().wait, daemon=True, name="monitor").start()
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
