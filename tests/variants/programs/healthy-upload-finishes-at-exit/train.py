import threading
import time


def save(path):
    with open(path, "wb", buffering=0) as out:
        for _ in range(30):
            out.write(bytes(65536))
            time.sleep(0.3)


def main():
    print("trained", flush=True)
    threading.Thread(target=save, args=("final.ckpt",)).start()


if __name__ == "__main__":
    main()
