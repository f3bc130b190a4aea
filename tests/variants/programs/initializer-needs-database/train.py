import multiprocessing

from labels import store


def main():
    pool = multiprocessing.get_context("forkserver").Pool(1, store.connect, ("labels.db",))
    pending = pool.map_async(store.name_of, range(5))
    print(pending.get())


if __name__ == "__main__":
    main()
