"""What a stack shows a thread to be doing inside torch or the standard library. Rules ask here, and name no frames."""

from __future__ import annotations

import re

from hangdoctor.analyze.frames import find, module_of, site
from hangdoctor.model.frames import Frame

Frames = tuple[Frame, ...]

OPENMP = re.compile(r"lib[gi]?omp")
_REGEX_METHODS = {"match", "fullmatch", "search", "findall", "finditer", "sub", "subn"}
# As the innermost frame, these have called the unpickler.
_UNPICKLING = ("multiprocessing.spawn:_main", "multiprocessing.queues:get", "multiprocessing.connection:recv")


def joins_replicas(frames: Frames) -> bool:
    """Return whether DataParallel waits for its replicas."""
    return bool(find(frames, "torch.nn.parallel.parallel_apply:parallel_apply"))


def is_replica(frames: Frames) -> bool:
    return bool(find(frames, "torch.nn.parallel.parallel_apply:_worker"))


def flushes_queue(frames: Frames) -> bool:
    """Return whether an exiting process waits for a queue's feeder thread."""
    return bool(find(frames, "multiprocessing.queues:_finalize_join"))


def imports_main(frames: Frames) -> bool:
    """Return whether a spawned child is importing its parent's script."""
    return bool(
        find(frames, "multiprocessing.spawn:_fixup_main_from_path", "multiprocessing.spawn:_fixup_main_from_name")
    )


def refuses_to_spawn(frames: Frames) -> bool:
    """Return whether multiprocessing refuses to start a process, because this one is still importing the script."""
    return bool(find(frames[:1], "multiprocessing.spawn:_check_not_importing_main"))


def pickles_for_process(frames: Frames) -> bool:
    return bool(find(frames, "multiprocessing.reduction:dump", "multiprocessing.reduction:dumps"))


def unpickles_from_process(frames: Frames) -> bool:
    return bool(frames) and site(frames[0]) in _UNPICKLING


def passes_descriptor(frames: Frames) -> bool:
    """Return whether a stack runs through the code, Python's or torch's, that sends tensors between processes."""
    return any("multiprocessing/reduction" in frame.file for frame in frames)


def ends_in_multiprocessing(frames: Frames) -> bool:
    """Return whether the innermost frame is multiprocessing's or an executor's."""
    return _runs_through(frames[:1], "multiprocessing.", "concurrent.futures.")


def is_in_pool(frames: Frames) -> bool:
    return _runs_through(frames, "multiprocessing.pool", "concurrent.")


def is_in_loader(frames: Frames) -> bool:
    return _runs_through(frames, "torch.utils.data")


def is_in_data_parallel(frames: Frames) -> bool:
    return _runs_through(frames, "torch.nn.parallel.data_parallel")


def is_in_debugger(frames: Frames) -> bool:
    return any(module_of(frame) in ("pdb", "bdb") for frame in frames)


def fetcher_frames(frames: Frames) -> Frames:
    """Return the frames of the DataLoader's fetcher, which know the index of the sample."""
    return tuple(frame for frame in frames if frame.file.endswith("/fetch.py"))


def matches_regex(frames: Frames) -> bool:
    """Return whether the innermost call is a regular expression's. Native frames may be among these."""
    calls = next((frame.calls for frame in frames if not frame.native), ())
    in_engine = any(frame.native and "sre_" in frame.function for frame in frames)
    return in_engine or any(call.method in _REGEX_METHODS for call in calls)


def _runs_through(frames: Frames, *packages: str) -> bool:
    return any(module_of(frame).startswith(packages) for frame in frames)
