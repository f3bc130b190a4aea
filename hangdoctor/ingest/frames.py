"""Makes frames from what text shows of them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from functools import lru_cache

from hangdoctor.model.frames import Frame, is_user_file
from hangdoctor.redact import mask_message, printable
from hangdoctor.source.ast_facts import calls_in_line

# py-spy prints a path from its top package on, so only that name tells a library from the user's code.
_PACKAGES = frozenset(
    """IPython PIL _pytest accelerate aiohttp anyio apex boto3 botocore click comet_ml cv2 dask deepspeed detectron2
    diffusers distributed fairscale fairseq fastai filelock fire fsspec grpc h5py httpcore httpx huggingface_hub hydra
    ignite ipykernel ipykernel_launcher jax joblib lightning lightning_fabric lightning_utilities loguru loky matplotlib
    mlflow mmcv mmengine monai mpi4py multiprocess numba numpy pandas peft pluggy psutil pyarrow pytest pytest_timeout
    pytorch_lightning ray requests rich s3fs scipy sentry_sdk sklearn tensorboard tensorboardX tensorflow timm
    tokenizers torch torchaudio torchdata torchmetrics torchvision tornado tqdm traitlets transformers triton trl typer
    urllib3 vllm wandb webdataset xdist zmq""".split()  # noqa: SIM905
)
_STDLIB_PACKAGES = frozenset(
    "asyncio collections concurrent ctypes email encodings http importlib json logging multiprocessing re sqlite3 "  # noqa: SIM905
    "unittest urllib xml xmlrpc".split()
)
# Layouts that is_user_file cannot know: a checkout of torch, and Python on Windows under `~` or any other folder.
_ELSEWHERE = re.compile(
    r"/torch/(?:utils/data|nn/(?:modules|parallel)|distributed|multiprocessing|autograd|cuda)/"
    r"|/lib/(?:multiprocessing/|concurrent/futures/|(?:threading|queue|selectors|subprocess|runpy|socket|ssl)\.py$)"
    r"|(?:^|/)(?:site|dist)-packages/|^(?:.*/)?(?:torchrun|pytest|accelerate|deepspeed)$"
)
_HELPER = re.compile(r"multiprocess(?:ing)?/(?:\w+_tracker|forkserver)\.py$|_inductor/compile_worker/__main__")
_COMMENT = re.compile(r"\s+#[^\"']*$")
_LAUNCHER = re.compile(r"torch/distributed/(?:launch|run\.py)|accelerate/commands/|deepspeed/launcher/")
_WAITING_FUNCTION = re.compile(
    r"_?(?:wait\w*|\w+_wait|acquire|join|select|poll|recv\w*|send\w*|accept|connect|create_connection|readinto|sleep"
    r"|communicate|shutdown|barrier|monitored_barrier|synchronize|all_?(?:reduce|gather)\w*|all_to_all\w*|broadcast\w*"
    r"|reduce_scatter\w*|\w*rendezvous\w*|create_c10d_store|store_based_barrier|init_process_group|new_process_group\w*"
    r"|destroy_process_group|verify_param\w+|sync_\w+|do_handshake|getaddrinfo|exit_function|raw_input|input_request)"
)
_WAITING_FILE = re.compile(
    r"(?:^|/)(?:(?:threading|queue|selectors|subprocess|socket|ssl|pdb|cmd|getpass|distributed_c10d|file_baton)\.py$"
    r"|multiprocess(?:ing)?/(?:queues|synchronize|connection|pool|popen_\w+)\.py$|concurrent/futures/|filelock/)"
)
_WAITING_SOURCE = re.compile(
    r"\.(?:acquire|wait\w*|join|result|recv\w*|accept|connect|communicate|barrier|synchronize|item|read|readline"
    r"|flock|lockf|all_reduce|all_gather\w*|broadcast)\((?![\"'])|\.get\(\)|\b(?:sleep|input)\("
    r"|^(?:async )?with [\w.\[\]]+:|^with .*(?i:lock)"
)


@lru_cache(maxsize=16384)
def python_frame(function: str, file: str, line: int, source: str = "") -> Frame:
    """Return a Python frame, with its secrets masked."""
    path = printable(re.sub(r"\\+", "/", file.strip()[:1000]))
    source = mask_message(source, 200)
    calls = tuple(calls_in_line(_COMMENT.sub("", source), line)) if source else ()
    return Frame(printable(function[:200]), path, line, user=_is_users(path), source=source, calls=calls)


def native_frame(function: str, library: str) -> Frame:
    """Return a frame of compiled code."""
    return Frame(printable(function[:200]), printable(library[:1000].replace("\\", "/")), native=True)


def _is_users(path: str) -> bool:
    if not is_user_file(path) or _ELSEWHERE.search(path):
        return False
    top, slash, _ = path.partition("/")
    if slash:
        return top not in _PACKAGES and top not in _STDLIB_PACKAGES
    module = top.removesuffix(".py")
    return module not in sys.stdlib_module_names and module not in _PACKAGES


def bare_name(frame: Frame) -> str:
    """Return the function's name without its class, which only some tools print."""
    return frame.function.rpartition(".")[2]


def is_in(frame: Frame, file: str, *functions: str) -> bool:
    """Return whether the frame is a library's, in a file whose path ends so, and in one of the functions."""
    return not frame.user and f"/{frame.file}".endswith(f"/{file}") and bare_name(frame) in functions


def is_child_process(frames: Sequence[Frame]) -> bool:
    """Return whether the stack is that of a process started by multiprocessing."""
    return any(is_in(f, "process.py", "_bootstrap") or is_in(f, "spawn.py", "spawn_main", "_main") for f in frames)


def is_launcher(frames: Sequence[Frame]) -> bool:
    """Return whether the stack is that of torchrun or its like, which only waits for the ranks."""
    return not any(frame.user for frame in frames) and any(_LAUNCHER.search(frame.file) for frame in frames)


def is_helper(frames: Sequence[Frame]) -> bool:
    """Return whether the stack is that of a process that serves the job and runs none of its code."""
    return not is_child_process(frames) and any(_HELPER.search(frame.file) for frame in frames)


def is_side_thread(frames: Sequence[Frame]) -> bool:
    """Return whether the stack is that of a thread started by `threading`."""
    outermost = next((frame for frame in reversed(frames) if not frame.native), None)
    return outermost is not None and is_in(outermost, "threading.py", "_bootstrap", "_bootstrap_inner", "__bootstrap")


def seems_to_wait(frames: Sequence[Frame]) -> bool:
    """Return whether the innermost Python frame looks like a wait. What it waits for is the analysis's question."""
    frame = next((frame for frame in frames if not frame.native), None)
    if frame is None:
        return False
    if not frame.user and (_WAITING_FILE.search(frame.file) or _WAITING_FUNCTION.fullmatch(bare_name(frame))):
        return True
    return bool(_WAITING_SOURCE.search(frame.source))
