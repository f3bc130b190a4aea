import multiprocessing


def search(connection, needle):
    hits = [f"{needle}:{number}" for number in range(300_000)]
    connection.send(hits)


def main():
    ctx = multiprocessing.get_context("forkserver")
    left, right = ctx.Pipe()
    child = ctx.Process(target=search, args=(right, "the"))
    child.start()
    child.join()
    print(len(left.recv()))


if __name__ == "__main__":
    main()
