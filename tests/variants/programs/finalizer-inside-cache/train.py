import threading


class Entry:
    def __init__(self, cache, size):
        self.cache, self.size = cache, size

    def __del__(self):
        self.cache.account(-self.size)


class Cache:
    def __init__(self):
        self.lock = threading.Lock()
        self.entries, self.used = [], 0

    def account(self, size):
        with self.lock:
            self.used += size

    def add(self, size):
        self.account(size)
        with self.lock:
            self.entries.append(Entry(self, size))
            del self.entries[:-4]


def main():
    cache = Cache()
    for step in range(10):
        cache.add(100)
        print(step, cache.used, flush=True)


if __name__ == "__main__":
    main()
