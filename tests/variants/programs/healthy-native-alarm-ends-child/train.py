import ctypes
import multiprocessing as mp
import threading


def solve():
    ctypes.CDLL(None).alarm(7)
    threading.Event().wait()


if __name__ == "__main__":
    child = mp.Process(target=solve)
    child.start()
    child.join()
    print("solver ended with", child.exitcode)
