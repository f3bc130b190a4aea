import time

import multiprocess


def convert(number):
    time.sleep(0.4)
    return number


def main():
    with multiprocess.Pool(1, maxtasksperchild=1) as pool:
        print(sum(pool.map(convert, range(22), chunksize=1)))


if __name__ == "__main__":
    main()
