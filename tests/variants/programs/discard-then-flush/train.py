from queue import Empty, PriorityQueue


class Staging:
    def __init__(self):
        self.items = PriorityQueue()

    def take(self):
        item = self.items.get()
        self.items.task_done()
        return item

    def reset(self):
        try:
            while True:
                self.items.get_nowait()
        except Empty:
            pass
        self.items.join()


def main():
    staging = Staging()
    for index in range(10):
        staging.items.put(index)
    for _ in range(6):
        print(staging.take(), flush=True)
    staging.reset()


if __name__ == "__main__":
    main()
