"""How merging and analysis grow with the job: `python benchmarks/ranks.py`.

It records a real torchrun job of two ranks, one with a blocked DataLoader worker, and multiplies its processes into
machines of 8 ranks with 8 workers each. `hangdoctor report` then runs on their folder, as a process of its own.
A saved run of that job may be given as the argument, to skip the recording.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hangdoctor.model.cluster import Machine
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.supervise.store import find_snapshots, load_snapshot

PROGRAM = Path(__file__).resolve().parents[1] / "tests/distributed/ddp_job.py"
HANGDOCTOR = (sys.executable, "-m", "hangdoctor")
RANKS_EACH = WORKERS = 8
CULPRIT = 37


def record(folder: Path) -> Snapshot:
    watch = ("run", "--on-hang", "kill", "--stall-timeout", "5", "--busy-timeout", "300", "--report-dir", "recorded")
    torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")
    command = [*HANGDOCTOR, *watch, "--", sys.executable, *torchrun, str(PROGRAM), "blocked"]
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return load_snapshot(find_snapshots(folder / "recorded")[0])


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


def measure(recorded: Snapshot, size: int, folder: Path) -> str:
    for number in range(size // RANKS_EACH):
        (folder / f"node{number}").mkdir(parents=True)
        (folder / f"node{number}/snapshot.json").write_bytes(msgspec.json.encode(machine(recorded, number, size)))
    began = time.monotonic()
    report = subprocess.Popen([*HANGDOCTOR, "report", str(folder)], stdout=subprocess.PIPE, text=True)
    text, _ = report.stdout.read(), report.stdout.close()
    usage = os.wait4(report.pid, 0)[2]
    wall_s, cpu_s = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    if "blocked-io" not in text or f"ranks 0-{CULPRIT - 1}, {CULPRIT + 1}-{size - 1}" not in text:
        sys.exit(f"the report does not blame rank {CULPRIT}:\n{text}")
    saved = sum(file.stat().st_size for file in folder.glob("*/*"))
    print(
        f"{size:5} ranks, {size * (WORKERS + 1):5} processes, {saved / 1e6:4.0f} MB saved: {cpu_s:5.2f} s of CPU "
        f"({wall_s:.2f} s), {usage.ru_maxrss * 1024 / 1e6:4.0f} MB, {len(text.splitlines())} lines"
    )
    return text


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recorded = load_snapshot(sys.argv[1]) if sys.argv[1:] else record(Path(scratch))
        reports = [measure(recorded, size, Path(scratch, str(size))) for size in (104, 512, 1024)]
    print(f"\n{reports[-1]}")


if __name__ == "__main__":
    main()
