import multiprocessing

from sklearn.cluster import KMeans


def cluster(size):
    return KMeans(2, n_init=1).fit([[row] for row in range(size)]).inertia_  # <- here


if __name__ == "__main__":
    cluster(1000)
    with multiprocessing.Pool(1) as pool:
        print(pool.map(cluster, [1000]))
