import time
from threading import Lock


class Vocab:
    def __init__(self):
        self.mutex = Lock()
        self.ids = {}

    def load(self):
        with self.mutex:
            time.sleep(2)
            self.ids.update(a=0, b=1, c=2)

    def lookup(self, word):
        with self.mutex:
            return self.ids[word]


VOCAB = Vocab()


def encode(line):
    return [VOCAB.lookup(word) for word in line.split()]
