import multiprocessing
import time


def transfer(source, target, go):
    go.wait()
    with source.get_lock():
        time.sleep(1)
        with target.get_lock():
            source.value -= 1
            target.value += 1


def main():
    ctx = multiprocessing.get_context("spawn")
    train, replay, go = ctx.Value("i", 10), ctx.Value("i", 10), ctx.Barrier(2)
    movers = [ctx.Process(target=transfer, args=(*pair, go)) for pair in [(train, replay), (replay, train)]]
    for mover in movers:
        mover.start()
    for mover in movers:
        mover.join()


if __name__ == "__main__":
    main()
