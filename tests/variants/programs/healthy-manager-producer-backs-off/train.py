import multiprocessing as mp
import time


def crawl(rows):
    rows.put(1)
    time.sleep(8)
    rows.put(2)
    rows.put(None)


def main():
    ctx = mp.get_context("spawn")
    with ctx.Manager() as manager:
        rows = manager.Queue()
        child = ctx.Process(target=crawl, args=(rows,))
        child.start()
        print(list(iter(rows.get, None)))
        child.join()


if __name__ == "__main__":
    main()
