import contextlib
from fcntl import LOCK_EX, LOCK_SH, flock


@contextlib.contextmanager
def manifest(mode):
    with open("manifest.txt", "a+") as handle:
        flock(handle, mode)
        yield handle


def latest():
    with manifest(LOCK_SH) as handle:
        handle.seek(0)
        return len(handle.readlines())


def main():
    with manifest(LOCK_EX) as handle:
        handle.write(f"checkpoint-{latest() + 1}\n")


if __name__ == "__main__":
    main()
