import multiprocessing as mp


def tokenize(shard, updates):
    for line in range(20):
        updates.put((shard, line))
    return shard


def main():
    ctx = mp.get_context("fork")
    manager = ctx.Manager()
    updates = manager.Queue(16)
    with ctx.Pool(2) as pool:
        done = pool.starmap(tokenize, [(shard, updates) for shard in range(4)])
    while not updates.empty():
        print(updates.get())
    print(done)


if __name__ == "__main__":
    main()
