import ctypes

from torch import _C


def _engine_run_backward(hook):
    _C.device.backward(ctypes.CFUNCTYPE(None)(hook))
