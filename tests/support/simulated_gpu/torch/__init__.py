"""As much of a CUDA build of torch 2.7 as the programs of test_gpu.py use. Those also run on the real thing."""

import time
from types import SimpleNamespace

from torch import _C
from torch.autograd import graph

_CYCLES_PER_S = 2e9


class Tensor:
    # These are written in C, and so have no frame and let go of the GIL.
    item = cpu = __bool__ = staticmethod(_C.device.synchronize)

    def register_hook(self, hook):
        self._hook = hook

    def sum(self):
        return self

    def backward(self):
        graph._engine_run_backward(lambda: self._hook(self))


def ones(*_, **__):
    return Tensor()


def _sleep(cycles):
    _C.stream.idle_at = max(_C.stream.idle_at, time.monotonic()) + cycles / _CYCLES_PER_S


cuda = SimpleNamespace(_sleep=_sleep, set_device=lambda index: None, device_count=lambda: 2)
