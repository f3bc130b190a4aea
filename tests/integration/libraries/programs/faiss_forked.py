import multiprocessing

import faiss
import numpy as np

index = faiss.IndexFlatL2(8)
index.add(np.eye(8, dtype="float32"))


def search(size):
    return index.search(np.ones((size, 8), "float32"), 1)  # <- here


if __name__ == "__main__":
    search(8)
    with multiprocessing.Pool(1) as pool:
        print(pool.map(search, [8]))
