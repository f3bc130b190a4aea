"""What only a rank's frames carry: the branches of each function, a framework's loops, and a store's keys."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from msgspec.structs import replace

from hangdoctor.libraries.known.torch_distributed import AWAITS_KEY, STORE_CLASS
from hangdoctor.model.frames import Frame, Loop, Value
from hangdoctor.redact import mask, mask_message
from hangdoctor.source.branches import branches_near
from hangdoctor.source.cache import Sources
from hangdoctor.source.keys import key_expressions, key_text, variables_in
from hangdoctor.source.syntax import Body

_MAX_KEYS, _KEY_LENGTH = 4, 80
_MASK = "***"


def with_control_flow(stack: list[Frame], sources: Sources) -> list[Frame]:
    """Return a stack with the branches of the user's functions, and the loops of the framework between them."""
    if not any(frame.user for frame in stack):
        return stack
    return [_with_branches(frame, sources) if frame.user else _with_loops(frame, sources) for frame in stack]


def key_variables(frame: Frame, sources: Sources) -> list[str]:
    """Return the variables that the keys of a line are made of, should it be a store that the line waits on."""
    keys = (key for call in frame.calls if call.method in AWAITS_KEY for key in _keys(frame, call.receiver, sources))
    return [name for key in keys for name in variables_in(key)]


def with_keys(frame: Frame, values: Mapping[str, Value], sources: Sources) -> Frame:
    """Return a frame with the keys that its line asks a store for."""
    stores = [name for name, value in values.items() if STORE_CLASS.fullmatch(value.type)]
    asked = [call.receiver for call in frame.calls if call.method in AWAITS_KEY and call.receiver in stores]
    if not asked:
        return frame
    known = {name: part for name, v in values.items() if (part := v.text if v.number is None else v.number) is not None}
    # In the key, nothing would show any more that a part came from a variable named like a secret.
    known = {name: _MASK if _MASK in mask(f"{name} = {part!r}") else part for name, part in known.items()}
    texts = [key_text(key, known) for receiver in asked for key in _keys(frame, receiver, sources)]
    return replace(frame, keys=tuple(mask_message(text, _KEY_LENGTH) for text in texts if text))


def _keys(frame: Frame, receiver: str, sources: Sources) -> list[ast.expr]:
    function = _function(frame, sources)
    return key_expressions(function, frame.line, receiver)[:_MAX_KEYS] if function else []


def _function(frame: Frame, sources: Sources) -> Body | None:
    is_known = frame.user and frame.function_line is not None
    return sources.function(frame.file, frame.function_line or 0) if is_known else None


def _with_branches(frame: Frame, sources: Sources) -> Frame:
    function = _function(frame, sources)
    return replace(frame, branches=branches_near(function, frame.line)) if function else frame


def _with_loops(frame: Frame, sources: Sources) -> Frame:
    if frame.function_line is not None:
        return frame
    loops = sources.frame(frame.function, frame.file, frame.line, True).loops
    return replace(frame, loops=tuple(Loop(loop.line) for loop in loops))
