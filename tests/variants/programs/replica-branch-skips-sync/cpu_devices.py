"""A DataParallel whose devices are all the CPU. The replica threads and their join are torch's own."""

import contextlib
from unittest import mock

import torch


def pretend_accelerator():
    return mock.patch.multiple(
        torch.accelerator,
        is_available=lambda: True,
        current_accelerator=lambda: torch.device("cpu"),
        current_stream=contextlib.nullcontext,
        device_index=contextlib.nullcontext,
    )


class DataParallel(torch.nn.DataParallel):
    def __init__(self, module, device_ids):
        torch.nn.Module.__init__(self)
        self.module = module
        self.device_ids = device_ids

    def forward(self, batch):
        shares = batch.chunk(len(self.device_ids))
        with pretend_accelerator():
            return torch.cat(self.parallel_apply([self.module] * len(shares), shares, None))
