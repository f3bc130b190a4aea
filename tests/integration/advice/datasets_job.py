"""One loader for each way in which a dataset may keep state or hold a module. The class names are the cases."""

import collections
import functools
import logging
import multiprocessing
import random
import types

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, Subset


class Base:
    def __len__(self):
        return 32

    def __getitem__(self, index):
        return index


class Cache(Base):
    def __init__(self):
        self.cache = {}

    def clear(self):
        self.cache = {}

    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = torch.ones(2)  # Cache
        return self.cache[index]


class Preallocated(Base):
    __slots__ = ("rows",)

    def __init__(self):
        self.rows = [None] * 32

    def __getitem__(self, index):
        rows = self.rows
        if rows[index] is None:
            rows[index] = np.ones(2)  # Preallocated
        return rows[index]


class Vocabulary:
    def __init__(self):
        self.ids = {}

    def encode(self, word):
        return self.ids.setdefault(word, len(self.ids))  # HelperObject


class HelperObject(Base):
    def __init__(self):
        self.vocabulary = Vocabulary()

    def __getitem__(self, index):
        return self.vocabulary.encode(str(index % 3))


class Curriculum(Base):
    def __init__(self):
        self.__served = 0

    def __getitem__(self, index):
        self.__served += 1  # Curriculum
        if self.__served > 48:
            return -index
        return index


class ReadByMain(Base):
    def __init__(self):
        self.hits = np.zeros(32)

    def __getitem__(self, index):
        self.hits[index] += 1  # ReadByMain
        return index

    def coverage(self):
        return self.hits.mean()


class PersistentCache(Cache):
    pass


class OneEpochCache(Cache):
    pass


class Handles(Base):
    def __init__(self):
        self.file, self.files, self.table = None, {}, None

    def __getitem__(self, index):
        if self.file is None:
            self.file = open(__file__)  # noqa: SIM115
        if self.table is None:
            self.table = np.arange(32)
        if index not in self.files:
            self.files[index] = np.memmap(__file__, mode="r")
        return self.table[index] + len(self.files[index]) + self.file.fileno()


class Housekeeping(Base):
    def __init__(self):
        self.reads, self.errors, self.last, self.timings = 0, 0, 0, []

    def __getitem__(self, index):
        self.reads += 1
        self.errors += index % 2
        self.last = index
        self.timings.append(0.1)
        if self.reads % 10 == 0:
            logging.info("%d reads, mean %f", self.reads, np.mean(self.timings))
        if self.errors > 1000:
            raise ValueError(self.errors)
        return self.last


class Randomness(Base):
    def __init__(self):
        self.generators = (random.Random(0), np.random.default_rng(0), torch.Generator())

    def __getitem__(self, index):
        python, numpy, own = self.generators
        return python.random() + numpy.random() + torch.rand(1, generator=own)


class Bounded(Base):
    def __init__(self):
        self.recent, self.windows, self.scratch = collections.OrderedDict(), {}, torch.zeros(2)

    def __getitem__(self, index):
        self.recent[index] = index
        if len(self.recent) > 16:
            self.recent.popitem(last=False)
        self.scratch[:] = self.recent[index]
        return self.windows.setdefault(index % 4, torch.ones(2)) * self.scratch


class ShuffleBuffer(IterableDataset):
    def __init__(self):
        self.buffer, self.position = [], 0

    def __iter__(self):
        self.position = 0
        for number in range(64):
            self.position += 1
            self.buffer.append(number)
            if len(self.buffer) > 32:
                yield self.buffer.pop(0) + self.position


class SharedCounts(Base):
    def __init__(self):
        self.counts, self.total = torch.zeros(32).share_memory_(), multiprocessing.Value("i")

    def __getitem__(self, index):
        self.counts[index] += 1
        self.total.value += 1
        return self.counts[index].clone()


class Trap:
    """Looking at it in the usual ways runs its code."""

    def _sprung(self, *_):
        print("the job's code was run")

    __getattribute__ = __len__ = __iter__ = __eq__ = __bool__ = __repr__ = _sprung
    __dict__ = __class__ = property(_sprung)


class TrapList(list):
    __len__ = __iter__ = __getitem__ = Trap._sprung


def holding(name, thing):
    dataset = type(name, (Base,), {})()
    dataset.config = thing
    return dataset


def train(dataset, epochs=2, model=None, **options):
    loader = DataLoader(dataset, batch_size=4, num_workers=1, multiprocessing_context="fork", **options)
    for _ in range(epochs):
        for _ in loader:
            if model:
                model(torch.ones(2)).sum().backward()
                model.weight.data -= 0.1 * model.weight.grad


for kind in (Cache, Preallocated, Curriculum, Handles, Housekeeping, Randomness, Bounded, ShuffleBuffer, SharedCounts):
    train(kind())
train(Subset(HelperObject(), range(32)))
train(PersistentCache(), persistent_workers=True)
train(OneEpochCache(), epochs=1)
counted = ReadByMain()
train(counted, epochs=1)
counted.coverage()

nets = [torch.nn.Linear(2, 1) for _ in range(6)]
train(holding("Model", types.SimpleNamespace(parts={"net": nets[0]})), model=nets[0])
train(holding("Closure", functools.partial(map, (lambda net: lambda x: net(x))(nets[1]))), model=nets[1])
train(holding("Optimizer", [torch.optim.SGD(nets[2].parameters(), lr=1)]), epochs=1)
train(holding("Extractor", nets[3]), model=nets[0])
train(holding("SharedOnPurpose", nets[4].share_memory()), model=nets[4])
dropping = type("Dropping", (), {"__getstate__": lambda self: {}})()
dropping.net = nets[5]
train(holding("DroppedByGetstate", dropping), model=nets[5])
train(holding("Traps", [Trap(), TrapList([1])]))
