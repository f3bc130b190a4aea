import multiprocessing

import fsspec
from server import serve


def read(url):
    return file.read()  # <- here


if __name__ == "__main__":
    url = serve()
    file = fsspec.open(url).open()
    with multiprocessing.Pool(1) as pool:
        print(pool.map(read, [url]))
