import multiprocessing
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from os import kill


def transcribe(clip):
    time.sleep(0.2)
    return clip


def throttle(temperatures):
    for degrees in temperatures:
        time.sleep(0.3)
        for child in multiprocessing.active_children():
            kill(child.pid, signal.SIGSTOP if degrees > 80 else signal.SIGCONT)


def main():
    with ProcessPoolExecutor(1) as pool:
        pending = [pool.submit(transcribe, clip) for clip in range(30)]
        threading.Thread(target=throttle, args=([70, 85, 75, 90],)).start()
        for future in pending:
            print(future.result(), flush=True)


if __name__ == "__main__":
    main()
