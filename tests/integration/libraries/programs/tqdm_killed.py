import multiprocessing

from tqdm import tqdm


def report(writing, stop):
    with tqdm.external_write_mode():
        writing.set()
        stop.wait()


if __name__ == "__main__":
    tqdm.write("starting")
    writing, stop = multiprocessing.Event(), multiprocessing.Event()
    reporter = multiprocessing.Process(target=report, args=(writing, stop))
    reporter.start()
    writing.wait()
    reporter.terminate()
    reporter.join()
    tqdm.write("done")  # <- here
