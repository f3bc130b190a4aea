import os
from multiprocessing import get_context


def serve(path, online):
    if not os.path.exists(path):
        print("nothing to serve", flush=True)
        return
    online.set()


def main():
    ctx = get_context("spawn")
    online = ctx.Event()
    server = ctx.Process(target=serve, args=("reward.bin", online), daemon=True)
    server.start()
    online.wait()
    print("training")


if __name__ == "__main__":
    main()
