import multiprocessing as mp

ctx = mp.get_context("spawn")


def augment(inbox, outbox):
    while True:
        outbox.put(inbox.get()[::-1])


if __name__ == "__main__":
    inbox, outbox = ctx.Queue(), ctx.Queue()
    helper = ctx.Process(target=augment, args=(inbox, outbox))
    helper.start()
    for word in ["abc", "def", "ghi"]:
        inbox.put(word)
        print(outbox.get(), flush=True)
