import multiprocessing as mp
import time


def refine(seconds):
    value, deadline = 0.5, time.monotonic() + seconds
    while time.monotonic() < deadline:
        value = 3.9 * value * (1 - value)
    return value


def actor(seconds, meeting):
    refine(seconds)
    meeting.wait()


def main():
    ctx = mp.get_context("spawn")
    meeting = ctx.Barrier(3)
    actors = [ctx.Process(target=actor, args=(seconds, meeting)) for seconds in (0.1, 8)]
    for child in actors:
        child.start()
    meeting.wait()
    for child in actors:
        child.join()


if __name__ == "__main__":
    main()
