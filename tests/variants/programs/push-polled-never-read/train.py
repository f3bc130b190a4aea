import subprocess
import time


def push():
    child = subprocess.Popen("seq 200000; true", shell=True, stdout=subprocess.PIPE)
    while child.poll() is None:
        time.sleep(0.2)
    return child.stdout.read()


def main():
    print(len(push()))


if __name__ == "__main__":
    main()
