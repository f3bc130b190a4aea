from multiprocessing import Pool


class BadClip(Exception):
    def __init__(self, name, seconds):
        super().__init__(f"{name} lasts {seconds} s")


def check(seconds):
    if seconds > 30:
        raise BadClip("clip", seconds)
    return seconds


def main():
    with Pool(2) as pool:
        print(pool.map(check, [3, 12, 45, 8]))


if __name__ == "__main__":
    main()
