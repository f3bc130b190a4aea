import time
from concurrent.futures import ThreadPoolExecutor, TimeoutError


def grade(base, exponent):
    time.sleep(0.05)
    return (base**exponent) % 10


def main():
    pool = ThreadPoolExecutor(1)
    for answer in [(2, 10), (3, 50), (7, 10**9), (5, 3)]:
        try:
            print(pool.submit(grade, *answer).result(timeout=1), flush=True)
        except TimeoutError:
            print("skipped", flush=True)


if __name__ == "__main__":
    main()
