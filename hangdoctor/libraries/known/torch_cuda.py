"""`torch.cuda`, and the driver below it."""

import re

from hangdoctor.libraries.spec import Library, Place

_PEER_COPIES = [
    *(
        f"torch.nn.parallel.comm:{name}"
        for name in ("scatter", "gather", "broadcast", "broadcast_coalesced", "reduce_add")
    ),
    "torch.cuda.nccl:reduce",
]
# A tensor's methods that wait for its device.
SYNCHRONISING_METHODS = frozenset({"item", "cpu", "cuda", "to", "tolist", "nonzero", "synchronize", "pin_memory"})
DRIVER = re.compile(r"lib(?:cuda(?:rt)?|amdhip64|hsa-runtime64)[.-]")
# A process that has started CUDA has this open. NVML alone opens the other /dev/nvidia* files too. The second is WSL's.
DEVICE_FILE = re.compile(r".*/dev/(?:nvidia-uvm|dxg)")
# The same for AMD's ROCm, which torch also calls `cuda`.
ROCM_DEVICE_FILE = re.compile(r".*/dev/kfd")

LIBRARY = Library(
    packages="",
    places={
        Place.PEER_COPY: " ".join(_PEER_COPIES),
        Place.REPLICATES_MODEL: "torch.nn.parallel.comm:broadcast_coalesced",
        Place.BLOCKS_NATIVELY: "torch.cuda*:synchronize torch.accelerator:synchronize",
    },
    inert_threads="cuda-EvtHandlr cuda[0-9a-f][0-9a-f][0-9a-f]*",
    device_calls={
        "torch.cuda:synchronize": "synchronize()",
        "torch.cuda.streams:synchronize": "synchronize()",
        "torch.accelerator:synchronize": "synchronize()",
        "torch.cuda:_lazy_init": "CUDA's initialisation",
        "torch.cuda:set_device": "set_device()",
        "torch.cuda.memory:empty_cache": "empty_cache()",
        "torch.utils.data._utils.pin_memory:pin_memory": "pin_memory()",
        **dict.fromkeys(_PEER_COPIES, "a copy between GPUs"),
    },
)
