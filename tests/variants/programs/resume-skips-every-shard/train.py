def documents(shards):
    position = 0
    while True:
        while position < len(shards):
            yield from shards[position]
            position += 1


def main():
    stream = documents([range(5), range(5, 10)])
    for step in range(50):
        print(step, next(stream), flush=True)


if __name__ == "__main__":
    main()
