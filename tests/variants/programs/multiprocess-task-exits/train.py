import multiprocess
from prep.checks import count_fields


def main():
    rows = ["a,b", "c,d", "e", "f,g"]
    with multiprocess.Pool(2) as pool:
        for count in pool.imap_unordered(count_fields, rows):
            print(count, flush=True)


if __name__ == "__main__":
    main()
