import multiprocessing
from subprocess import PIPE, Popen


def list_frames(count):
    tool = Popen(["seq", str(count)], stdout=PIPE, stderr=PIPE)
    warnings = tool.stderr.read()
    frames = tool.stdout.read().split()
    tool.wait()
    return len(frames), warnings


def main():
    with multiprocessing.Pool(2) as pool:
        print(pool.map(list_frames, [100, 90000, 300]))


if __name__ == "__main__":
    main()
