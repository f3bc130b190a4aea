"""How merging and analysis grow with the number of ranks.

It records a real torchrun job of two ranks, one with a blocked DataLoader worker, and multiplies its processes into
machines of 8 ranks with 8 workers each. `hangdoctor report` then runs on their folder, as a process of its own.
"""

import subprocess
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from benchmarks.bench import HANGDOCTOR, PYTHON, REPOSITORY, Bench, Cost
from benchmarks.table import Row
from hangdoctor.model.cluster import Machine
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.store import find_snapshots, load_snapshot

FEW, MANY = 104, 1024
RANKS_EACH = WORKERS = 8
CULPRIT = 37


def rows(bench: Bench) -> Iterator[Row]:
    recorded = record(bench)
    few, many = (report(bench, recorded, size) for size in (FEW, MANY))
    baseline, result = (
        f"{cost.wall_s:.1f} s, {cost.peak_mb:.0f} MB, {len(cost.output.splitlines())} lines" for cost in (few, many)
    )
    met = many.wall_s <= min(5, few.wall_s * MANY / FEW) and many.peak_mb <= 500
    yield Row(
        f"`report` on {MANY:,} ranks of {WORKERS} workers", f"{FEW} ranks: {baseline}", result, "5 s, 500 MB", met
    )


def record(bench: Bench) -> Snapshot:
    watch = ("run", "--on-hang", "kill", "--stall-timeout", "5", "--busy-timeout", "300", "--report-dir", "recorded")
    torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")
    job = (PYTHON, *torchrun, REPOSITORY / "tests/integration/distributed/ddp_job.py", "blocked")
    with bench.started(*HANGDOCTOR, *watch, "--", *job, stderr=subprocess.DEVNULL) as run:
        run.communicate()
    return load_snapshot(find_snapshots(bench.folder / "recorded")[0])


def machine(recorded: Snapshot, number: int, size: int) -> Snapshot:
    ranks = range(number * RANKS_EACH, (number + 1) * RANKS_EACH)
    processes = [process for process in recorded.processes if process.pid in recorded.roots]
    for rank in ranks:
        processes += family(recorded, rank, size)
    share = Machine(f"node{number:03}", "benchmark", tuple(ranks), size, size // RANKS_EACH)
    return replace(recorded, processes=tuple(processes), machines=(share,))


def family(recorded: Snapshot, rank: int, size: int) -> Iterator[Process]:
    """Yield a rank and its workers: copies of the waiting rank's, but for the culprit and its first worker."""
    waiting, blocked = (next(p for p in recorded.processes if p.rank == number) for number in (0, 1))
    idle, stuck = (next(p for p in recorded.processes if p.parent == r.pid and p.threads) for r in (waiting, blocked))
    pid = 10_000_000 + 100 * rank
    workers = tuple(range(pid + 1, pid + 1 + WORKERS))
    own = blocked if rank == CULPRIT else waiting
    # The loader's list of its workers is inside the frames.
    text = msgspec.json.encode(own).replace(b'"workers":[%d]' % stuck.pid, b'"workers":%a' % list(workers))
    yield replace(msgspec.json.decode(text, type=Process), pid=pid, rank=rank, world_size=size)
    for worker in workers:
        yield replace(stuck if rank == CULPRIT and worker == workers[0] else idle, pid=worker, parent=pid)


def report(bench: Bench, recorded: Snapshot, size: int) -> Cost:
    folder = bench.folder / f"ranks-{size}"
    for number in range(size // RANKS_EACH):
        (folder / f"node{number}").mkdir(parents=True)
        (folder / f"node{number}/snapshot.json").write_bytes(msgspec.json.encode(machine(recorded, number, size)))
    cost = bench.run(*HANGDOCTOR, "report", folder, check=False)
    blames_culprit = "blocked-io" in cost.output and f"ranks 0-{CULPRIT - 1}, {CULPRIT + 1}-{size - 1}" in cost.output
    assert blames_culprit, cost.output
    return cost
