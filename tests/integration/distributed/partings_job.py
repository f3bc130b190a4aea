"""Two ranks that part in one way, chosen by name. They are forked, so that torch is imported only once."""

import atexit
import contextlib
import os
import socket
import sys
import threading

import cloudpickle
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed import rpc
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.audio, self.text = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, rows, has_audio=True):
        if has_audio:
            rows = rows + self.audio(rows)
        return self.text(rows)


def join(rank, size=2):
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{PORT}", rank=rank, world_size=size)


def wrapped(rank):
    join(rank)
    return DistributedDataParallel(Towers())


def step(model, **options):
    model(torch.ones(2, 4), **options).sum().backward()


def error_before_finally(rank):
    model = wrapped(rank)
    try:
        for turn in range(4):
            weight = [1, 2][rank * turn]
            step(model, has_audio=bool(weight))
    finally:
        dist.barrier()


@contextlib.contextmanager
def in_step_with_the_others():
    try:
        yield
    except Exception:
        dist.barrier()
        raise


def error_in_a_with_block(rank):
    join(rank)
    with in_step_with_the_others():
        dist.all_reduce(torch.ones(4 // (1 - rank)))


def error_before_an_exit_handler(rank):
    join(rank)
    atexit.register(dist.barrier)
    dist.all_reduce(torch.ones(int("4x"[: rank + 1])))


def error_that_is_handled(rank):
    model = wrapped(rank)
    for turn in range(4):
        try:
            {0: "a", 1: "b"}[rank * turn]
            step(model)
        except KeyError:
            dist.barrier()


def lock_in_a_handler(rank):
    join(rank)
    cache = threading.Lock()
    cache.acquire()
    try:
        {0: "a"}[rank]
    except KeyError:
        with cache:
            pass
    dist.barrier()


def stop_flag(rank):
    model, stop = wrapped(rank), False
    for turn in range(9):
        step(model)
        stop = rank * turn == 3
        if stop:
            break
    dist.barrier()


def early_break(rank):
    model = wrapped(rank)
    for rows in DataLoader(torch.arange(9)):
        step(model)
        if rank * rows.item() > 2:
            break
    dist.barrier()


def uneven_without_ddp(rank):
    join(rank)
    for rows in DataLoader(torch.ones(5 - rank)):
        dist.all_reduce(rows)
    if rank != -1:
        dist.barrier()


def skipped_batch(rank):
    model = wrapped(rank)
    for rows in DataLoader(torch.arange(6)):
        if rank * rows.item() == 3:
            continue
        step(model)
    dist.barrier()


def unused_parameters(rank):
    model = wrapped(rank)
    step(model, has_audio=rank == 0)
    dist.barrier()


def skipped_sharded_module(rank):
    from torch.distributed.fsdp import fully_shard

    join(rank)
    model, mesh = Towers(), dist.init_device_mesh("cpu", (2,))
    for part in (model.audio, model.text, model):
        fully_shard(part, mesh=mesh)
    step(model)
    step(model, has_audio=rank == 0)


def both_arms(rank):
    join(rank)
    overflow = rank > 0.5
    if overflow:
        dist.barrier()
    else:
        dist.all_reduce(torch.ones(1))


def branch_on_a_local_value(rank):
    model = wrapped(rank)
    for turn in range(6):
        step(model)
        if rank * turn > 2:
            dist.barrier()


def early_return(rank):
    def report():
        if dist.get_rank() != 0:
            return
        dist.all_reduce(torch.ones(1))

    join(rank)
    report()
    dist.barrier()


def extra_call_that_fits(rank):
    def mean(value):
        dist.all_reduce(value)

    join(rank)
    # The recorder's stacks are read only in a job that has imported torch's compiler, as any optimizer does.
    torch.optim.SGD([torch.ones(1)], lr=1)
    for turn in range(4):
        if turn * rank == 2:
            mean(torch.zeros(1))
        mean(torch.ones(1))
    dist.barrier()


def checkpoint_on_one_rank(rank):
    join(rank)
    if rank == 0:
        dcp.save({"weight": torch.ones(2)}, checkpoint_id="saved")
    dist.barrier()


def dtensor_on_one_rank(rank):
    from torch.distributed.tensor import Shard, distribute_tensor

    join(rank)
    weight = distribute_tensor(torch.ones(4, 4), dist.init_device_mesh("cpu", (2,)), [Shard(0)])
    if rank == 0:
        print(weight.full_tensor())
    dist.barrier()


def second_thread(rank):
    join(rank)
    gathering = threading.Thread(target=dist.all_gather_object, args=([None, None], rank))
    if rank == 0:
        gathering.start()
        gathering.join()
    dist.barrier()


def both_send(rank):
    join(rank)
    dist.send(torch.ones(1), 1 - rank)


def receive_under_a_test(rank):
    join(rank)
    on_result = [None, print][rank]
    if on_result is not None:
        dist.recv(torch.ones(1), 0)
    dist.barrier()


def groups_in_two_orders(rank):
    join(rank)
    groups = [dist.new_group(group_desc="mesh_rows"), dist.new_group(group_desc="mesh_columns")]
    dist.all_reduce(torch.ones(1), group=groups[rank])


def misspelled_key(rank):
    join(rank)
    store, epoch, password = dist.distributed_c10d._get_default_store(), 7, "hunter" + "2"
    if rank == 0:
        store.set(f"seed/{epoch}", "1")
    else:
        store.get(f"seed/{epoch + 1:03d}/{password}")
    dist.barrier()


def sent_by_value(rank):
    def train():
        dist.barrier() if rank else dist.all_reduce(torch.ones(1))

    join(rank)
    cloudpickle.loads(cloudpickle.dumps(train))()


@rpc.functions.async_execution
def never_answer():
    KEPT.append(torch.futures.Future())
    return KEPT[0]


def read_fifo():
    os.mkfifo("rows.fifo")
    open("rows.fifo").close()


def call_remotely(rank, function):
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"tcp://127.0.0.1:{PORT}", rpc_timeout=3600, _transports=["uv"], _channels=["basic"]
    )
    rpc.init_rpc(f"worker{rank}", rank=rank, world_size=2, rpc_backend_options=options)
    if rank == 1:
        answer = rpc.rpc_async("worker0", function)
        answer.wait()
    rpc.shutdown()


def unanswered_call(rank):
    call_remotely(rank, never_answer)


def blocked_call(rank):
    call_remotely(rank, read_fifo)


if __name__ == "__main__":
    KEPT = []
    os.environ.update(GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        PORT = listener.getsockname()[1]
    torch.set_num_threads(1)
    # Not multiprocessing, whose children run no exit handlers.
    other = os.fork()
    globals()[sys.argv[1]](int(other > 0))
    if other:
        os.waitpid(other, 0)
