import atexit
import threading
from concurrent.futures import ThreadPoolExecutor


class Telemetry:
    def __init__(self):
        self.closing = threading.Event()
        self.pool = ThreadPoolExecutor(1)
        self.pool.submit(self.sample)
        atexit.register(self.closing.set)

    def sample(self):
        while not self.closing.wait(0.5):
            self.last = threading.active_count()


def main():
    Telemetry()
    for step in range(5):
        print(step, flush=True)


if __name__ == "__main__":
    main()
