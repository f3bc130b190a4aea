import threading
from concurrent.futures import ThreadPoolExecutor


class Handle:
    def __init__(self, count):
        self.remaining = count
        self.changed = threading.Condition()

    def finish_one(self):
        with self.changed:
            self.remaining -= 1
            self.changed.notify_all()

    def wait(self):
        with self.changed:
            self.changed.wait_for(lambda: self.remaining == 0)


def embed(document, handle):
    words = document["text"].split()
    print(len(words), flush=True)
    handle.finish_one()


def main():
    documents = [{"text": "a b"}, {"body": "c"}, {"text": "d e f"}]
    handle, pool = Handle(len(documents)), ThreadPoolExecutor(2)
    for document in documents:
        pool.submit(embed, document, handle)
    handle.wait()


if __name__ == "__main__":
    main()
