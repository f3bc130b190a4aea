"""The server thread's answer on what a stuck rank has done: its exceptions, and what it has used and called."""

from __future__ import annotations

import sys
from _thread import get_ident
from _weakref import ref

from ..hooks.exceptions import with_causes
from ..introspect.evaluate import stored
from ..introspect.safe_access import class_name
from ..runtime import stacks
from ..runtime.patching import attempt, observe
from . import flight_recorder, server_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..runtime.patching import Patches

    # A dotted name, and for each module above it, innermost first: its forward's file and line, and the next name.
    Part = tuple[str, list[tuple[str, int, str]]]

_MODELS_KEPT, _PARTS_KEPT = 16, 512
# The second is Lightning's.
_CALL_THE_PARTS = ("forward", "training_step")
_NOT_REDUCED = "Parameter indices which did not receive grad for rank"
# Each DDP model, with the ids of its parameters in the reducer's order.
_models: list[tuple[Callable[[], Any], list[int]]] = []


def _remember(model: object, parameters: Any, *_: object) -> None:
    alive = [entry for entry in _models if entry[0]() is not None]
    _models[:] = [*alive[-_MODELS_KEPT:], (ref(model), [id(parameter) for parameter in parameters])]


def _answer(wanted: list[str]) -> dict[str, object]:
    parts: dict[str, Callable[[], object]] = {
        "errors": _errors,
        "unused": _unused_parameters,
        "sharded": _sharded_calls,
        "history": flight_recorder.history,
    }
    return {name: found for name in wanted if (found := attempt(parts[name])) is not None}


def _errors() -> list[dict[str, object]]:
    """Return the exception that each thread is handling. Python 3.9 cannot tell."""
    found: list[dict[str, object]] = []
    for ident, state in sys._current_exceptions().items() if stacks.has_gil() else ():  # type: ignore[attr-defined,unused-ignore]
        # It is a triple before Python 3.12.
        error: Any = state[1] if type(state) is tuple else state
        if error is not None and ident != get_ident():
            message, stack = with_causes(error, printed=False), stacks.of_traceback(error.__traceback__)
            found.append({"ident": ident, "type": class_name(error), "message": message, "stack": stack})
    return found


def _unused_parameters() -> list[Part]:
    """DDP's reducer tells them only in the error that it would raise at the next forward pass."""
    found = []
    for weak, order in list(_models):
        if (model := weak()) is None:
            continue
        try:
            model.reducer._check_reducer_finalized()
        except RuntimeError as error:
            numbers = str(error).partition(_NOT_REDUCED)[2].partition(":")[2].partition("\n")[0].split()
            unused = {order[int(number)] for number in numbers if number.isdecimal()}
            for path, module, users in _modules(_table(model, "_modules")["module"]):
                own = _table(module, "_parameters").items()
                names = (name for name, parameter in own if id(parameter) in unused)
                found += [(path + name, [*_forward(module, name), *users]) for name in names]
    return found[:_PARTS_KEPT]


def _sharded_calls() -> list[Part]:
    """Return the modules of `fully_shard` whose forward pass has begun since the latest backward pass ended."""
    registry = getattr(sys.modules.get("torch.distributed._composable_state"), "_module_state_mapping", {})
    # Older versions hold the state itself, and not a weak reference.
    states: dict[int, Any] = {
        id(module): state() if type(state) is ref else state for module, state in list(registry.items())
    }
    found = []
    for root in (state for state in states.values() if stored(state, "_is_root")):
        done = {id(group) for group in root._comm_ctx.post_forward_order}
        for path, module, users in _modules(root._modules[0]):
            groups = _groups(states.get(id(module)))
            if any(id(group) in done or group._training_state.name != "IDLE" for group in groups):
                found.append((path.rstrip("."), users))
    return found[:_PARTS_KEPT]


def _groups(state: object) -> Any:
    if (groups := stored(state, "_fsdp_param_groups")) is not None:
        return groups
    # Older versions have one at most.
    return filter(None, [stored(state, "_fsdp_param_group")])


def _modules(root: object) -> Iterator[tuple[str, object, list[tuple[str, int, str]]]]:
    """Yield each module of a tree in order, with the start of its parameters' names and the functions above it."""
    pending: list[tuple[str, object, list[tuple[str, int, str]]]] = [("", root, [])]
    seen = set()
    while pending:
        path, module, users = entry = pending.pop()
        if id(module) not in seen:
            seen.add(id(module))
            yield entry
            children = reversed(list(_table(module, "_modules").items()))
            pending += [(f"{path}{name}.", child, [*_forward(module, name), *users]) for name, child in children]


def _table(module: object, name: str) -> Any:
    return stored(module, name) or {}


def _forward(module: object, name: str) -> list[tuple[str, int, str]]:
    codes = filter(None, (getattr(stored(type(module), method), "__code__", None) for method in _CALL_THE_PARTS))
    return [(code.co_filename, code.co_firstlineno, name) for code in codes if not stacks.is_library(code.co_filename)]


server_thread.HANDLERS.update(rank_state=_answer)

PATCHES: Patches = {
    "torch.nn.parallel.distributed": lambda ddp: observe(ddp.DistributedDataParallel, "_ddp_init_helper", _remember)
}
