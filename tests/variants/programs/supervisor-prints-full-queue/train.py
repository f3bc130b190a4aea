import multiprocessing
import subprocess
import sys
import time


def evaluate(fold, scores):
    for sample in range(10):
        scores.put((fold, sample))


def main():
    watcher = subprocess.Popen([sys.executable, "diskwatch.py"])
    scores = multiprocessing.Queue(4)
    folds = [multiprocessing.Process(target=evaluate, args=(i, scores)) for i in range(2)]
    for fold in folds:
        fold.start()
    start = time.time()
    while running := sum(fold.is_alive() for fold in folds):
        print(f"[{time.time() - start:.0f}s] {running} folds running", flush=True)
        time.sleep(1)
    print([scores.get() for _ in range(20)])
    watcher.terminate()


if __name__ == "__main__":
    main()
