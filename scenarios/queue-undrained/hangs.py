"""The child cannot exit until its result is read, and the parent reads only after the child exits."""

import multiprocessing


def embed(results):
    vectors = [[float(row)] * 64 for row in range(2000)]
    results.put(vectors)  # <- here


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    child = context.Process(target=embed, args=(results,))
    child.start()
    child.join()  # <- here
    vectors = results.get()
    print(len(vectors), "vectors")
