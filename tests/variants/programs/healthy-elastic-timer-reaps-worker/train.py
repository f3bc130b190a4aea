import multiprocessing as mp
import threading

from torch.distributed.elastic import timer


def trial(requests):
    timer.configure(timer.LocalTimerClient(requests))
    with timer.expires(after=7):
        threading.Event().wait()


if __name__ == "__main__":
    context = mp.get_context("fork")
    requests = context.Queue()
    worker = context.Process(target=trial, args=(requests,))
    worker.start()
    server = timer.LocalTimerServer(requests, max_interval=0.5)
    server.start()
    worker.join()
    server.stop()
    print("trial ended with", worker.exitcode)
