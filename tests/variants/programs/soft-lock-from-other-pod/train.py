from pathlib import Path

from filelock import SoftFileLock


def prepare(cache):
    with SoftFileLock(cache / "features.lock"):
        (cache / "features.txt").write_text("ready")


def main():
    prepare(Path("cache"))
    print("training")


if __name__ == "__main__":
    main()
