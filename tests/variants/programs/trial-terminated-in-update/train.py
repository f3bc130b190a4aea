import multiprocessing as mp
import time


def trial(seconds, board_lock, begun):
    with board_lock:
        begun.set()
        time.sleep(seconds)
        print("recorded", seconds, flush=True)


def main():
    ctx = mp.get_context("forkserver")
    board_lock = ctx.Lock()
    for seconds in [0.1, 30, 0.1]:
        begun = ctx.Event()
        child = ctx.Process(target=trial, args=(seconds, board_lock, begun))
        child.start()
        begun.wait()
        child.join(0.7)
        child.terminate()
        child.join()


if __name__ == "__main__":
    main()
