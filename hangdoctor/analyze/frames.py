"""Recognises frames by module and function name, whatever the version, platform or installation."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from hangdoctor.model.frames import Frame

_INSTALLED = re.compile(r"^.*(?:/(?:site|dist)-packages|/lib(?:64)?/(?:python|pypy)\d[\d.]*t?|/[Ll]ib)/")
# A pasted dump may give only a file's name.
_LOADER_MODULE = re.compile(r"torch|dataloader|(^|_utils\.)(worker|pin_memory)$")


@lru_cache(maxsize=8192)
def _module(file: str) -> str:
    if file.startswith("<frozen "):
        return file[8:-1]
    name = _INSTALLED.sub("", file).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    if name.startswith("filelock."):
        # Its modules are renamed from release to release.
        return "filelock"
    # Hugging Face's `multiprocess` and Celery's `billiard` are copies of multiprocessing.
    return re.sub(r"^(multiprocess|billiard)\.", "multiprocessing.", name)


def module_of(frame: Frame) -> str:
    """Return a library frame's dotted module; empty for the user's code and for native frames."""
    return "" if frame.user or frame.native else _module(frame.file)


def short_path(frame: Frame) -> str:
    """Return a library file's path from its package on."""
    return _INSTALLED.sub("", frame.file)


def function_of(frame: Frame) -> str:
    """Return the bare function name. Python 3.11 and later qualify it with its class."""
    return frame.function.rpartition(".")[2]


def site(frame: Frame) -> str:
    """Return `module:function`, the form in which the tables of this package name a frame."""
    return f"{module_of(frame)}:{function_of(frame)}"


def loader_function(frame: Frame) -> str:
    """Return the name of a function of torch's DataLoader or a copy of it. Many libraries have a `_worker_loop`."""
    return function_of(frame) if _LOADER_MODULE.search(module_of(frame)) else ""


def find(frames: Iterable[Frame], *sites: str) -> Frame | None:
    """Return the innermost frame that is one of the sites."""
    return next((frame for frame in frames if site(frame) in sites), None)


def is_timer(frames: tuple[Frame, ...]) -> bool:
    """Return whether a stack is that of a `threading.Timer` that has not fired yet."""
    return [site(frame) for frame in frames[1:3]] == ["threading:wait", "threading:run"]


def user_frames(frames: Iterable[Frame]) -> list[Frame]:
    return [frame for frame in frames if frame.user and not frame.native]


def split_inherited(frames: tuple[Frame, ...]) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
    """Return a stack's own Python frames, and those that a forked child has from the thread that started it."""
    frames = tuple(frame for frame in frames if not frame.native)
    for depth, frame in enumerate(frames):
        if site(frame) in ("multiprocessing.popen_fork:_launch", "multiprocessing.forking:__init__") and depth:
            return frames[:depth], frames[depth:]
    return frames, ()
