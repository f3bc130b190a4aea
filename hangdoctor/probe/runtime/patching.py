"""Wrapping the job's functions so that they look, and fail, as they did before."""

from __future__ import annotations

import sys
from sys import exc_info

from .own_errors import is_own_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = Callable[..., Any]
    # By the name of a module, what to do with it once the job has imported it.
    Patches = dict[str, Callable[[Any], None]]
    Result = TypeVar("Result")

_ANNOTATIONS = "__annotate__" if sys.version_info >= (3, 14) else "__annotations__"


def attempt(action: Callable[..., Result], *args: object) -> Result | None:
    """Run a piece of the probe's own work. Its failure costs evidence, never the job."""
    try:
        return action(*args)
    except Exception as error:
        if not is_own_error(error):
            raise
        return None


def hide_frame(error: BaseException) -> None:
    """Drop the catching frame from a traceback. A bare `raise` honours this from Python 3.11 on."""
    entry = exc_info()[2]
    if entry is not None:
        BaseException.with_traceback(error, entry.tb_next)


def replace(owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    """Replace a function that a class or module defines itself, if it does, with `wrap(function)`."""
    defined = vars(owner).get(name)
    if defined is None:
        return
    original = defined.__func__ if isinstance(defined, staticmethod) else defined
    wrapper: Any = wrap(original)
    # The names let it be pickled by reference, as the original was.
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__", _ANNOTATIONS):
        if hasattr(original, attribute):
            setattr(wrapper, attribute, getattr(original, attribute))
    wrapper.__dict__.update(getattr(original, "__dict__", {}), __wrapped__=original)
    setattr(owner, name, staticmethod(wrapper) if isinstance(defined, staticmethod) else wrapper)


def observe(owner: Any, name: str, before: Function | None = None, after: Function | None = None) -> None:
    """Have a function call `before(*args)` first, and `after(result, *args)` if it returns."""

    def wrap(original: Function) -> Function:
        def observed(*args: Any, **kwargs: Any) -> Any:
            try:
                if before:
                    attempt(before, *args)
                result = original(*args, **kwargs)
                if after:
                    attempt(after, result, *args)
                return result
            except BaseException as error:
                hide_frame(error)
                raise

        return observed

    replace(owner, name, wrap)


def in_both_multiprocessings(patches: Patches) -> Patches:
    """Return the patches, with those of `multiprocessing` repeated for its copy `multiprocess`."""
    return {**patches, **{name.replace("multiprocessing", "multiprocess"): patch for name, patch in patches.items()}}
