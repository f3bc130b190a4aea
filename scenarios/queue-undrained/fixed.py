"""Read the queue first, then join."""

import multiprocessing


def embed(results):
    vectors = [[float(row)] * 64 for row in range(2000)]
    results.put(vectors)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    child = context.Process(target=embed, args=(results,))
    child.start()
    vectors = results.get()
    child.join()
    print(len(vectors), "vectors")
