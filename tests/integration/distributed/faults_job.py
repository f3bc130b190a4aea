"""Ranks that go wrong in one way, chosen by name. They are forked, so that torch is imported only once."""

import datetime
import multiprocessing.connection
import os
import queue
import resource
import signal
import socket
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def join(rank, size=3, **options):
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{PORT}", rank=rank, world_size=size, **options)


def forward_on_one_rank(rank):
    join(rank)
    model = DistributedDataParallel(torch.nn.BatchNorm1d(2))
    model(torch.randn(4, 2)).sum().backward()
    if rank == 0:
        with torch.no_grad():
            model(torch.randn(4, 2))
    dist.barrier()


def uneven_batches(rank):
    join(rank)
    model = DistributedDataParallel(torch.nn.Linear(2, 1))
    for rows in torch.utils.data.DataLoader(torch.ones(3 if rank == 2 else 5, 2)):
        model(rows).sum().backward()
    dist.barrier()


def asynchronous(rank):
    join(rank)
    if rank == 1:
        dist.barrier()
    pending = dist.all_reduce(torch.ones(2), async_op=True)
    pending.wait()


def both_receive(rank):
    join(rank)
    if rank < 2:
        dist.recv(torch.ones(1), src=1 - rank)
    dist.barrier()


def stuck_behind_a_subgroup(rank):
    join(rank)
    pair = dist.new_group([1, 2])
    if rank == 2:
        jobs = queue.Queue()
        jobs.get()
    if rank > 0:
        dist.all_reduce(torch.ones(1), group=pair)
    dist.barrier()


def new_group_on_one_rank(rank):
    join(rank)
    if rank == 0:
        dist.new_group([0, 1])
    dist.barrier()


def key_never_set(rank):
    store = dist.TCPStore("127.0.0.1", PORT, 3, rank == 0)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=3)
    store.get("vocabulary")


def one_rank_twice(rank):
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{PORT}", rank=min(rank, 1), world_size=3)


def blocked_before_joining(rank):
    if rank == 1:
        os.mkfifo("weights.fifo")
        open("weights.fifo").close()
    join(rank)


def dead_before_joining(rank):
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    join(rank)


def leaves_early(rank):
    join(rank)
    dist.barrier()
    if rank != 2:
        dist.all_reduce(torch.ones(1))


def raises(rank):
    join(rank)
    dist.barrier()
    if rank == 2:
        raise KeyError("label")
    dist.all_reduce(torch.ones(1))


def aborts(rank):
    join(rank)
    dist.barrier()
    if rank == 2:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
    dist.all_reduce(torch.ones(1))


def different_sizes(rank):
    join(rank)
    dist.all_reduce(torch.ones(6 if rank == 2 else 12))


def blocked_until_the_timeout(rank):
    join(rank, timeout=datetime.timedelta(seconds=12))
    if rank == 1:
        os.mkfifo("shard.fifo")
        open("shard.fifo").close()
    dist.barrier()


def slow_at_one_line(rank):
    join(rank)
    deadline = time.monotonic() + 8
    flag = torch.ones(1)
    while flag:
        flag.fill_(time.monotonic() < deadline)
        dist.broadcast(flag, 0)


def slow_thread_that_then_joins(rank):
    def compute_and_join():
        deadline = time.monotonic() + 8
        while time.monotonic() < deadline:
            sum(range(10_000))
        dist.all_reduce(torch.ones(1), group=side)

    join(rank)
    side = dist.new_group()
    if rank == 0:
        threading.Thread(target=compute_and_join).start()
    else:
        dist.all_reduce(torch.ones(1), group=side)
    dist.barrier()


def slow_to_join(rank):
    deadline = time.monotonic() + 8 * (rank == 2)
    while time.monotonic() < deadline:
        sum(range(10_000))
    join(rank)
    dist.barrier()


with socket.create_server(("127.0.0.1", 0)) as listener:
    PORT = listener.getsockname()[1]
torch.set_num_threads(1)
fork = multiprocessing.get_context("fork")
ranks = [fork.Process(target=globals()[sys.argv[1]], args=(rank,)) for rank in range(3)]
for process in ranks:
    process.start()
if "timeout" in sys.argv[1]:
    # As torchrun does, end the others when one has failed.
    multiprocessing.connection.wait([process.sentinel for process in ranks])
    for process in ranks:
        process.terminate()
for process in ranks:
    process.join()
sys.exit(any(process.exitcode for process in ranks))
