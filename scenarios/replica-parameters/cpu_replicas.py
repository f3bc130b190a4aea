"""A DataParallel whose devices are all the CPU. The replicas and their threads are torch's own."""

import contextlib
import sys
from unittest import mock

import torch


def pretend_devices():
    stack = contextlib.ExitStack()
    accelerator = mock.patch.multiple(
        torch.accelerator,
        is_available=lambda: True,
        current_accelerator=lambda: torch.device("cpu"),
        current_stream=contextlib.nullcontext,
        device_index=contextlib.nullcontext,
    )
    broadcast = mock.patch.object(
        sys.modules["torch.nn.parallel.replicate"],
        "_broadcast_coalesced_reshape",
        lambda tensors, devices, *_, **__: [[tensor * 1 for tensor in tensors]] * len(devices),
    )
    stack.enter_context(accelerator)
    stack.enter_context(broadcast)
    return stack


class DataParallel(torch.nn.DataParallel):
    def __init__(self, module, device_ids):
        torch.nn.Module.__init__(self)
        self.module = module
        self.device_ids = device_ids

    def forward(self, batch):
        shares = batch.chunk(len(self.device_ids))
        with pretend_devices():
            return torch.cat(self.parallel_apply(self.replicate(self.module, self.device_ids), shares, None))
