import multiprocessing as mp
import os
from multiprocessing.managers import BaseManager
from pathlib import Path


class Control:
    def finish(self):
        mp.current_process()._manager_server.stop_event.set()


class Server(BaseManager):
    pass


def worker(jobs):
    for job in iter(jobs.get, None):
        print(job)


Server.register("Control", Control)

if __name__ == "__main__":
    jobs = mp.SimpleQueue()
    child = mp.Process(target=worker, args=(jobs,))
    child.start()
    server = Server(("127.0.0.1", 0), b"test")
    server.start()
    Path("port.tmp").write_text(str(server.address[1]))
    os.replace("port.tmp", "port")
    server.join()
    jobs.put(None)
    child.join()
