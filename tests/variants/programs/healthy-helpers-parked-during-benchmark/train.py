import signal
import subprocess
import time


def refine(seconds):
    value, deadline = 0.5, time.monotonic() + seconds
    while time.monotonic() < deadline:
        value = 3.9 * value * (1 - value)
    return value


def main():
    lister = subprocess.Popen(["seq", "200000"], stdout=subprocess.PIPE)
    monitor = subprocess.Popen(["sleep", "1"])
    monitor.send_signal(signal.SIGSTOP)
    refine(8)
    monitor.send_signal(signal.SIGCONT)
    print(len(lister.communicate()[0]), monitor.wait())


if __name__ == "__main__":
    main()
