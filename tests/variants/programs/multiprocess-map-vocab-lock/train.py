import time
from threading import Thread

import text
from multiprocess import Pool


def main():
    Thread(target=text.VOCAB.load).start()
    time.sleep(0.2)
    with Pool(2) as pool:
        print(pool.map(text.encode, ["a b", "b c", "c a"]))


if __name__ == "__main__":
    main()
