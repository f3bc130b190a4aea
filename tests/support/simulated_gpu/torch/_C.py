"""The made-up device, and NCCL's flight recorder."""

import ctypes
import mmap
import os
import pickle
import resource
import threading
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

FOLDER, RANK = Path(os.environ["DEVICE_FOLDER"]), int(os.environ.get("RANK", 0))
_STREAM_BYTES = 4096


class Stream(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_long) for name in ("pid", "waiting", "queued")),
        *((name, ctypes.c_double) for name in ("idle_at", "timeout")),
        ("operations", ctypes.c_long * 64),
        *((name, ctypes.c_double * 64) for name in ("queued_at", "starts_at")),
    )


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.open(FOLDER / "dev" / os.environ.get("DEVICE_FILE", "nvidia-uvm"), os.O_CREAT)
_shared = mmap.mmap(os.open(FOLDER / "streams", os.O_RDWR), 0)
stream, _peer = (Stream.from_buffer(_shared, rank * _STREAM_BYTES) for rank in (RANK, 1 - RANK))
stream.pid = os.getpid()
device = ctypes.CDLL(str(FOLDER / "device.so"))
device.synchronize.restype = device.is_finished.restype = ctypes.c_bool
device.attach(ctypes.byref(stream), ctypes.byref(_peer))

recorder = SimpleNamespace(is_on=False, entries=[], sequence=0)


def record(name, number=None, is_p2p=False):
    """Add an entry. One without a number in the stream has no event, and so never completes."""
    recorder.sequence += not is_p2p
    entry = {
        "profiling_name": f"nccl:{name}",
        "process_group": ("0", "default_pg"),
        "collective_seq_id": recorder.sequence,
        "is_p2p": is_p2p,
        "input_sizes": [[1]],
        "thread_id": str(threading.get_ident()),
        "time_created_ns": time.time_ns(),
        "timeout_ms": int(stream.timeout * 1000),
    }
    recorder.entries += [(entry, number)] * recorder.is_on


def enqueue(operation):
    number = stream.queued
    stream.operations[number], stream.starts_at[number] = zlib.crc32(operation.encode()), stream.idle_at
    stream.queued_at[number] = time.monotonic()
    stream.queued += 1
    return number


def _dump(with_entries, with_stacks):
    finished = sum(map(device.is_finished, range(stream.queued)))
    status = {"last_enqueued_collective": stream.queued, "last_completed_collective": finished}
    states = ((entry, number is not None and device.is_finished(number)) for entry, number in recorder.entries)
    entries = [entry | {"state": "completed" if done else "scheduled", "retired": done} for entry, done in states]
    trace = {} if os.environ.get("TORCH_2_4") else {"pg_status": {"0": status}}
    return pickle.dumps(trace | ({"entries": entries} if with_entries else {}))


_distributed_c10d = SimpleNamespace(_dump_nccl_trace=_dump, ProcessGroupNCCL=None)
