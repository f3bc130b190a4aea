import os
import time


class DirLock:
    def __init__(self, path):
        self.path = path

    def __enter__(self):
        while True:
            try:
                os.mkdir(self.path)
                return self
            except FileExistsError:
                time.sleep(0.2)

    def __exit__(self, *exc):
        os.rmdir(self.path)
