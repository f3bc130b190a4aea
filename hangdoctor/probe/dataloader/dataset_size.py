"""What a dataset takes along into its workers: a model that is being trained, or something large."""

from __future__ import annotations

from _weakref import ref

from ..introspect.safe_access import (
    SCALARS,
    attributes,
    class_module,
    class_name,
    container_kind,
    entries,
    is_a,
    is_exactly,
    known_class,
    namespaces,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_OBJECTS = 2000
_SAMPLE = 8
_MAX_HOLDINGS = 4
_MAX_WRAPPERS = 4
_FUNCTION = type(lambda: None)
# Their objects, such as loggers, lead to most of the process, and are pickled by name or not at all.
_GLOBAL_MODULES = ("logging", "threading", "multiprocessing", "multiprocess", "concurrent", "asyncio")
# Sending a tensor takes a descriptor and a shared file, and about as long as pickling so many bytes.
_BYTES_PER_TENSOR = 20_000


class Holding:
    """A model, parameter or optimizer that the dataset reaches."""

    def __init__(self, path: str, thing: object, parameters: list[Any], filtered: bool) -> None:
        self.path, self.name = path, class_name(thing)
        self.is_optimizer = is_a(thing, known_class("torch.optim.optimizer", "Optimizer"))
        # A `__getstate__` on the way may well leave it out.
        self._filtered = filtered
        self._parameters = [ref(parameter) for parameter in parameters]
        self._was_shared = self._is_shared()
        self._versions = self._current_versions()

    def was_moved(self) -> bool:
        """Return whether sending the dataset has moved the weights to shared memory."""
        return not self._was_shared and self._is_shared()

    def matters(self) -> bool:
        """Return whether it is being trained. Transforms and frozen feature extractors are harmless modules."""
        if self._filtered and not self.was_moved():
            return False
        # Whoever called share_memory() means the workers to see the model.
        return self.is_optimizer or (not self._was_shared and self._current_versions() != self._versions)

    def _alive(self) -> list[Any]:
        return [parameter for parameter in (weak() for weak in self._parameters) if parameter is not None]

    def _is_shared(self) -> bool:
        return any(parameter.device.type == "cpu" and parameter.is_shared() for parameter in self._alive())

    def _current_versions(self) -> list[tuple[int, bool]]:
        # An update through `.data` leaves the version alone, but then a gradient has appeared.
        return [(parameter._version, parameter.grad is None) for parameter in self._alive()]


def _children(thing: Any) -> Iterator[tuple[str, Any]]:
    if type(thing) is _FUNCTION:
        for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or ()):
            try:
                yield f".<closure {name}>", cell.cell_contents
            except ValueError:
                continue
    elif class_name(thing) == "method" and class_module(thing) == "builtins":
        yield ".__self__", thing.__self__
    elif is_exactly(thing, known_class("functools", "partial")):
        yield from ((".func", thing.func), (".args", thing.args), (".keywords", thing.keywords))
    elif class_module(thing).partition(".")[0] not in _GLOBAL_MODULES:
        yield from ((f".{name}", value) for name, value in attributes(thing))
        yield from entries(thing, _SAMPLE)


def _walk(root: object, budget: int, stop_at: tuple[Any, ...]) -> Iterator[tuple[str, Any, bool]]:
    """Yield what a root reaches, nearest first, with its path and whether custom pickling lies on it."""
    seen, queue = {id(root)}, [("", root, False)]
    for path, thing, filtered in queue:
        yield path, thing, filtered
        if len(queue) >= budget or (path and is_a(thing, stop_at)):
            continue
        filtered = filtered or _pickles_itself(thing)
        for step, child in _children(thing):
            if id(child) not in seen and not is_a(child, SCALARS):
                seen.add(id(child))
                queue.append((path + step, child, filtered))


def _pickles_itself(thing: object) -> bool:
    return not class_module(thing).startswith("torch.") and any(
        type(namespace.get(name)) is _FUNCTION
        for namespace in namespaces(thing)
        for name in ("__getstate__", "__reduce__", "__reduce_ex__")
    )


def holdings(dataset: object) -> list[Holding]:
    """Return the nearest few trainable things that a dataset reaches."""
    tensor, parameter = known_class("torch", "Tensor"), known_class("torch.nn.parameter", "Parameter")
    trainable = (known_class("torch.nn", "Module"), known_class("torch.optim.optimizer", "Optimizer"), parameter)
    found = []
    for path, thing, filtered in _walk(dataset, _OBJECTS, (*trainable, tensor)):
        if path and is_a(thing, trainable):
            inside = _walk(thing, _OBJECTS // 4, (tensor,))
            # Exactly Parameter: a subclass could run code of its own on any attribute.
            parameters = [item for _, item, _ in inside if is_exactly(item, parameter) and item.requires_grad]
            first_and_last = parameters[:_SAMPLE] + parameters[_SAMPLE:][-_SAMPLE:]
            holding = Holding(path, thing, first_and_last, filtered)
            if parameters or holding.is_optimizer:
                found.append(holding)
            if len(found) == _MAX_HOLDINGS:
                break
    return found


def heaviest(dataset: object) -> dict[str, object]:
    """Return the attribute that costs most to send, with its estimated bytes and number of tensors."""
    thing: Any = dataset
    best: dict[str, object] = {}
    path = ""
    for _ in range(_MAX_WRAPPERS):
        parts = attributes(thing)
        weights = [
            (_weigh(value, [_OBJECTS // (_MAX_WRAPPERS * len(parts))], {id(dataset)}), name, value)
            for name, value in parts
        ]
        if not weights:
            break
        (size, tensors), name, thing = max(weights, key=lambda entry: entry[0][0] + _BYTES_PER_TENSOR * entry[0][1])
        path += f".{name}"
        best = {"path": path, "bytes": int(size), "tensors": int(tensors)}
        # Go on through wrappers such as Subset.
        if not is_a(thing, known_class("torch.utils.data.dataset", "Dataset")):
            break
    return best


def _weigh(thing: Any, budget: list[int], seen: set[int]) -> tuple[float, float]:
    """Return roughly how many bytes a thing's pickle takes, and how many tensors it has."""
    budget[0] -= 1
    if is_a(thing, SCALARS):
        return (len(thing) + 4 if type(thing) in (str, bytes) else 5), 0
    if id(thing) in seen:
        return 3, 0
    seen.add(id(thing))
    if is_a(thing, known_class("torch", "Tensor")):
        return 200, 1
    array: Any = known_class("numpy", "ndarray")
    if is_a(thing, array):
        return array.nbytes.__get__(thing), 0
    kind = container_kind(thing)
    parts = [value for _, value in (entries(thing, _SAMPLE) if kind else _children(thing))]
    weights = [_weigh(part, budget, seen) for part in parts if budget[0] > 0]
    scale = kind.__len__(thing) / len(weights) if kind and weights else 1
    return 8 + scale * sum(size for size, _ in weights), scale * sum(tensors for _, tensors in weights)
