"""Where a job's DataLoaders spent its time, and what their datasets did in the workers."""

from __future__ import annotations

from hangdoctor.model.base import Record
from hangdoctor.model.frames import Frame


class WorkerStart(Record, frozen=True):
    """What starting workers cost in a typical epoch after the first: medians over the epochs that were measured."""

    # The consumer's wait until the last worker was ready.
    waited_s: float
    # For one worker: interpreter and imports, pickling and unpickling the dataset, seeding and worker_init_fn.
    imports_s: float = 0.0
    sending_s: float = 0.0
    setup_s: float = 0.0
    sent_bytes: int = 0
    # Of the time that workers wanted a core, the share in which they were queued for one.
    queued_share: float = 0.0


class Heaviest(Record, frozen=True):
    """The attribute that costs most to send, estimated from a sample of its items."""

    # From the dataset: `.labels`.
    path: str
    bytes: int = 0
    tensors: int = 0


class HeldModel(Record, frozen=True):
    """An optimizer, or a model that was being trained, which the dataset reaches."""

    path: str
    type: str
    optimizer: bool = False
    # Whether starting the workers was seen to move the weights to shared memory.
    moved: bool = False


class Change(Record, frozen=True):
    """An attribute that was seen to change in a worker, and what its class's source says about it."""

    path: str
    # Entries that one worker had added after so many samples. 0 for a number or an array that changed.
    grown: int = 0
    samples: int = 0
    # The line that changes it.
    frame: Frame | None = None
    # Whether that line builds on the old value, as `+=` does.
    accumulates: bool = False
    # Whether the class itself empties, resets or checkpoints it, so that it does not expect it to last.
    managed: bool = False
    # Whether its value goes into what the dataset does, as opposed to logs and checks.
    steers: bool = False
    # A line outside the workers that reads it.
    reader: Frame | None = None


class Sample(Record, frozen=True):
    """A stack on which fetching was seen while the consumer was starved. Innermost first, up to torch's fetcher."""

    # Empty when the worker was not fetching.
    frames: tuple[Frame, ...]
    count: int
    # How many of those times the thread was on a core or queued for one.
    running: int = 0


class Starvation(Record, frozen=True):
    """What the supervisor saw while a loader's consumer mostly waited."""

    seconds: float
    samples: tuple[Sample, ...] = ()
    # The fetching threads' time on a core, and queued for one, out of the time for which they were watched.
    cpu_s: float = 0.0
    queued_s: float = 0.0
    watched_s: float = 0.0
    # What the job may use: affinity and cgroup quota.
    cores: float | None = None


class Loader(Record, frozen=True):
    """All loaders with equal settings that one line of one process made. Times are the consumer's waits in seconds."""

    pid: int
    dataset: str
    # How long the process has run.
    run_s: float
    made_at: tuple[Frame, ...] = ()
    iterated_at: tuple[Frame, ...] = ()
    workers: int = 0
    iterable: bool = False
    persistent: bool = False
    start_method: str = ""
    # Whether a new DataLoader was made over a dataset that an earlier one had used.
    rebuilt: bool = False
    # Whether its consumer is a helper thread, whose waits need not hold up the training.
    background: bool = False
    epochs: int = 0
    # Epochs over a dataset that an earlier epoch had used.
    repeats: int = 0
    batches: int = 0
    waited_s: float = 0.0
    # Parts of `waited_s`: each worker's first batch of an epoch, the ends of epochs, and the longest other wait.
    opening_s: float = 0.0
    closing_s: float = 0.0
    longest_s: float = 0.0
    # (epoch from 1, wait for its first batch), for the latest epochs.
    first_batches: tuple[tuple[int, float], ...] = ()
    start: WorkerStart | None = None
    heaviest: Heaviest | None = None
    held: HeldModel | None = None
    changes: tuple[Change, ...] = ()
    starvation: Starvation | None = None
    # In a rank: whether the latest epoch ended because there was no further batch.
    ran_out: bool = False
