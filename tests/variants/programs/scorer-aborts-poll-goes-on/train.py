import multiprocessing as mp
import os
import queue
import resource


def score(part, answers):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if part == 1:
        os.abort()
    answers.put(part * 0.5)


def main():
    ctx = mp.get_context("forkserver")
    answers = ctx.Queue()
    for part in range(2):
        ctx.Process(target=score, args=(part, answers)).start()
    seen = []
    while len(seen) < 2:
        try:
            seen.append(answers.get(timeout=1))
        except queue.Empty:
            continue
    print(seen)


if __name__ == "__main__":
    main()
