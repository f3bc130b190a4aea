import multiprocessing as mp


class Resizer(mp.get_context("spawn").Process):
    def __init__(self, tasks):
        super().__init__()
        self.tasks = tasks

    def run(self):
        while True:
            size = self.tasks.get()
            if size is None:
                break
            print(size // 2, flush=True)
            self.tasks.task_done()


def main():
    tasks = mp.get_context("spawn").JoinableQueue()
    workers = [Resizer(tasks) for _ in range(2)]
    for worker in workers:
        worker.start()
    for size in [64, 128, 256, 512, None, None]:
        tasks.put(size)
    tasks.join()


if __name__ == "__main__":
    main()
