"""Loads a copy of the probe that the job cannot reach by mistake.

Its modules are not in `sys.modules`, where freezegun and the like look for functions to replace, and they have their
own builtins, so a job's mock of `open` or `isinstance` never sees the probe's calls.
"""

from __future__ import annotations

import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NAME = "_hangdoctor_probe"
_ENTRY = f"{NAME}.entry"
_FOLDER = os.path.dirname(os.path.abspath(__file__))


class _Module:
    """Holds a module's globals. torch.compile would try to import a real module by its name."""

    def __init__(self, name: str) -> None:
        self.__dict__ = {"__name__": name}


def load() -> Any:
    """Return a new copy's `entry` module, which is then `sys.modules[NAME]`. It records nothing yet."""
    modules: dict[str, Any] = {}
    source_loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    import_absolute = builtins.__import__

    def module_named(name: str) -> Any:
        if name not in modules:
            module = modules[name] = type(sys)(NAME) if name == _ENTRY else _Module(name)
            path = os.path.join(_FOLDER, *name.split(".")[1:]) + ".py"
            # Anything else is a package, which holds no code.
            if name != NAME and os.path.isfile(path):
                vars(module).update(__name__=name, __builtins__=own_builtins, __file__=path)
                exec(source_loader(name, path).get_code(name), vars(module))
        return modules[name]

    def import_(name: str, space: Any = None, _: Any = None, wanted: Any = (), level: int = 0) -> Any:
        if not level:
            return import_absolute(name, space, None, wanted, 0)
        full_name = ".".join([*space["__name__"].split(".")[:-level], *filter(None, [name])])
        module = module_named(full_name)
        for child in () if hasattr(module, "__file__") else wanted:
            setattr(module, child, module_named(f"{full_name}.{child}"))
        return module

    own_builtins = {**vars(builtins), "__import__": import_}
    entry = sys.modules[NAME] = module_named(_ENTRY)
    entry.MODULES.update(modules)
    for module in modules.values():
        # torch.compile would import the globals of a function that it traces, if they had a name.
        del module.__name__
    entry.__name__ = NAME
    return entry
