import os
import subprocess
import threading
import time

journal_lock = threading.Lock()
journal = []


def rotate():
    with journal_lock:
        time.sleep(2)
        journal.clear()


def detach():
    os.nice(5)
    with journal_lock:
        journal.append(os.getpid())


def main():
    threading.Thread(target=rotate, daemon=True).start()
    time.sleep(0.2)
    subprocess.run(["echo", "encoded"], preexec_fn=detach)


if __name__ == "__main__":
    main()
