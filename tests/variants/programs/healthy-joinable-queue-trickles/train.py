import multiprocessing as mp
import time


def upload(tasks):
    while True:
        tasks.get()
        time.sleep(1)
        tasks.task_done()


def main():
    tasks = mp.JoinableQueue()
    mp.Process(target=upload, args=(tasks,), daemon=True).start()
    for part in range(10):
        tasks.put(part)
    tasks.join()


if __name__ == "__main__":
    main()
