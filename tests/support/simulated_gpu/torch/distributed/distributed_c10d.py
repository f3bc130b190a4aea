"""NCCL between two ranks. Every call returns at once."""

import datetime
import os
from types import SimpleNamespace

from torch import _C

default_pg_timeout = datetime.timedelta(minutes=10)
isend, irecv = "send {}->{}", "recv {}<-{}"


def init_process_group(backend, init_method, timeout=default_pg_timeout, world_size=-1, rank=-1):
    _C.stream.timeout = timeout.total_seconds()
    _C.recorder.is_on = int(os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE", 0)) > 0
    _C.device.start_proxy(os.environ.get("NCCL_SET_THREAD_NAME") == "1")


def is_initialized():
    return bool(_C.stream.timeout)


def get_backend():
    return "nccl"


def get_rank():
    return _C.RANK


def get_world_size():
    return 2


def all_reduce(tensor):
    _C.record("all_reduce", _C.enqueue("all_reduce"))


def all_gather_into_tensor(output, tensor):
    _C.record("_all_gather_base", _C.enqueue("all_gather"))


def P2POp(half, tensor, peer):
    return half.format(_C.RANK, peer)


def batch_isend_irecv(halves):
    for name in halves:
        _C.record(name, is_p2p=True)
    # It is equal on both ranks if each send meets a receive.
    directions = sorted(_C.RANK if name.startswith("send") else 1 - _C.RANK for name in halves)
    _C.record("coalesced", _C.enqueue(str(directions)), is_p2p=True)
    return [SimpleNamespace(wait=lambda: True)]
