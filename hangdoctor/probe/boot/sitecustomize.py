"""Starts hangdoctor's probe in a job, then steps aside for the job's own sitecustomize.

Every Python that the job starts runs this file, however old, so its syntax stays plain.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

if sys.hexversion >= 0x03090000 and "_hangdoctor_probe" not in sys.modules:
    # Compiling the probe in every process would cost ten times as much as loading it. The job's files are unaffected.
    _dont_write_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        # Loaded by path: the job's environment may have no hangdoctor, or a different one.
        _loader = {"__file__": os.path.join(os.path.dirname(_here), "loader.py")}
        _source = sys.modules["_frozen_importlib_external"].SourceFileLoader("loader", _loader["__file__"])
        exec(_source.get_code("loader"), _loader)
        _loader["load"]().start()  # type: ignore[operator]
    except Exception:
        sys.modules.pop("_hangdoctor_probe", None)
    finally:
        sys.dont_write_bytecode = _dont_write_bytecode

# If there is no other, `site` takes the ImportError as it would have without us.
_self = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
