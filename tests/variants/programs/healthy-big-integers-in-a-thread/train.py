import time
from concurrent.futures import ThreadPoolExecutor


def count_bits():
    exponent, deadline = 10**6, time.monotonic() + 7
    while time.monotonic() < deadline:
        bits = (7**exponent).bit_length()
        exponent = min(exponent * 2, 6 * 10**6)
    return bits


def main():
    with ThreadPoolExecutor(1) as pool:
        print(pool.submit(count_bits).result())


if __name__ == "__main__":
    main()
