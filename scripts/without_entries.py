#!/usr/bin/env python3
"""Runs hangdoctor as if it knew no third-party library but torch, to measure the general mechanisms alone.

Usage: python scripts/without_entries.py run train.py
"""

import importlib
import pkgutil
import sys

from hangdoctor.libraries import known
from hangdoctor.libraries.spec import Library

OWN = {"python", "futures", *sys.stdlib_module_names}

if __name__ == "__main__":
    assert "hangdoctor.libraries.registry" not in sys.modules
    for found in pkgutil.iter_modules(known.__path__):
        if found.name not in OWN and not found.name.startswith(("torch", "debuggers")):
            importlib.import_module(f"{known.__name__}.{found.name}").LIBRARY = Library(packages="")

    from hangdoctor.cli import main

    main()
