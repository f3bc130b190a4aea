"""Made-up counters of a training process, read on a fake clock."""

from hangdoctor.collect.probe_reader.counter_file import CounterFile, Meter
from hangdoctor.model.snapshot import Counters

PID = 100


class Trainer:
    """Calls `read` with its counters and the time, every `tick_s`."""

    def __init__(self, read, tick_s=0.5):
        self.now, self.steps, self.batches, self.waited_s = 0.0, 0, [0, 0, 0], 0.0
        self._read, self._tick_s, self._read_at = read, tick_s, 0.0

    def counters(self):
        batches = sum(self.batches)
        meters = [Meter(count, self.waited_s * (not n), 0, 0, 1, 0, 0, 0) for n, count in enumerate(self.batches)]
        threads = {PID: Counters(batches=batches, steps=self.steps, asked=batches)}
        return CounterFile(threads=threads, trains=True, meters=tuple(meters))

    def pause(self, seconds):
        self.now += seconds
        while self._read_at + self._tick_s <= self.now:
            self._read_at += self._tick_s
            self._read(self.counters(), self._read_at)

    def train(self, seconds, step_s, *, batches=1, loader=0, steps=1, waiting=0.0):
        """`step_s` may be a function of the steps so far."""
        end = self.now + seconds - 1e-9
        while self.now < end:
            length = step_s(self.steps) if callable(step_s) else step_s
            for _ in range(batches):
                self.batches[loader] += 1
                self.waited_s += waiting * length / batches
                self.pause(length / batches)
            self.steps += steps
            self.pause(0 if batches else length)

    def validate(self, seconds, batch_s):
        self.train(seconds, batch_s, loader=1, steps=0)
