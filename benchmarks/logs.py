"""Measures the time and memory that `hangdoctor report` takes on large logs.

    python benchmarks/logs.py [--megabytes 1000] [KIND...]

Each log is piped in as it is made, so it needs no disk. A Ctrl-C traceback lies in its middle (at its end where the log
is all tracebacks) and has to be found. Exits 1 if a log takes more than 20 s of CPU per GB, or 200 MB.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator

EVIDENCE = """
Traceback (most recent call last):
  File "/srv/job/train.py", line 30, in <module>
    tasks.join()
  File "/usr/lib/python3.11/queue.py", line 90, in join
    self.all_tasks_done.wait()
KeyboardInterrupt
"""
STEP = (
    "2026-01-05 10:00:{0:02d},123 INFO [trainer.py:211] epoch 3 step {1} loss 0.{1} lr 3e-4 data_time 0.012 (0.013)\n"
)
BAR = "\r\x1b[32mEpoch 3:  {0}%|█████▌    | {1}/90000 [00:10<00:08, 52.1it/s, loss=0.{1}]\x1b[0m"
HANDLED = """WARNING skipping sample {1}
Traceback (most recent call last):
  File "/srv/job/data.py", line {0}, in __getitem__
    return decode(self.paths[index])
OSError: image file {1} is truncated
"""
# The repeated text, and the encoding.
KINDS = {
    "steps": (STEP, "utf-8"),
    "bars": (BAR, "utf-8"),
    "one-line": (STEP.replace("\n", " "), "utf-8"),
    "tracebacks": (HANDLED + STEP * 2, "utf-8"),
    "utf-16": (STEP, "utf-16-le"),
    "gzip": (STEP, "utf-8"),
}


def chunks(kind: str, megabytes: int) -> Iterator[bytes]:
    template, encoding = KINDS[kind]
    filler = "".join(template.format(n % 60, n * 7919 % 100_000) for n in range(5000)).encode(encoding)
    count = megabytes * 10**6 // len(filler)
    for index in range(count):
        yield filler
        if index == (count - 1 if kind == "tracebacks" else count // 2):
            yield (EVIDENCE.replace("\n", " ") if kind == "one-line" else EVIDENCE).encode(encoding)


def measure(kind: str, megabytes: int) -> tuple[str, float, float, float]:
    """Return the verdict, wall and CPU seconds, and peak megabytes."""
    command = [sys.executable, "-m", "hangdoctor", "report", "-", "--format", "json"]
    started, packed = time.monotonic(), {}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        assert reader.stdin and reader.stdout
        for chunk in chunks(kind, megabytes):
            if kind == "gzip" and chunk not in packed:
                packer = zlib.compressobj(wbits=31)
                packed[chunk] = packer.compress(chunk) + packer.flush()
            reader.stdin.write(packed.get(chunk, chunk) if packed else chunk)
        reader.stdin.close()
        verdict = json.load(reader.stdout)["verdict"]
        usage = os.wait4(reader.pid, 0)[2]
    return verdict, time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--megabytes", type=int, default=1000)
    options = parser.parse_args()
    missed = False
    for kind in options.kinds:
        verdict, wall_s, cpu_s, peak = measure(kind, options.megabytes)
        print(f"{kind:11} {options.megabytes} MB  {wall_s:5.1f} s wall  {cpu_s:5.1f} s CPU  {peak:4.0f} MB  {verdict}")
        missed |= verdict != "hang" or cpu_s > 20 * max(1, options.megabytes / 1000) or peak > 200
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
