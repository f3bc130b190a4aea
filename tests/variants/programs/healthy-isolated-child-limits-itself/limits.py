import signal


def apply(seconds):
    signal.alarm(seconds)
