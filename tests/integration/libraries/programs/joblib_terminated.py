import multiprocessing
import signal
import threading

from joblib import Parallel, delayed

both_started = multiprocessing.Barrier(2)


def work(fails):
    both_started.wait()
    if fails:
        raise ValueError
    threading.Event().wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: print("asked to stop"))  # <- here
    try:
        Parallel(n_jobs=2, backend="multiprocessing")(delayed(work)(fails) for fails in (True, False))
    except ValueError:
        print("a task failed")
