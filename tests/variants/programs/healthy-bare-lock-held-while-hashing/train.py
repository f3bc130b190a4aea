import hashlib
import threading
import time

store_lock = threading.Lock()


def begin(begun):
    store_lock.acquire()
    begun.set()


def verify(begun):
    begin(begun)
    digest, block, deadline = hashlib.sha256(), bytes(1 << 22), time.monotonic() + 8
    while time.monotonic() < deadline:
        digest.update(block)
    store_lock.release()


def main():
    begun = threading.Event()
    threading.Thread(target=verify, args=(begun,)).start()
    begun.wait()
    with store_lock:
        print("verified")


if __name__ == "__main__":
    main()
