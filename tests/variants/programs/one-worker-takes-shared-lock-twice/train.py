import multiprocessing


def write_shard(index, gate, all_started):
    if index == 0:
        gate.acquire()
    all_started.wait()
    with gate:
        print("shard", index)


def main():
    gate, all_started = multiprocessing.Lock(), multiprocessing.Barrier(3)
    workers = [multiprocessing.Process(target=write_shard, args=(index, gate, all_started)) for index in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
