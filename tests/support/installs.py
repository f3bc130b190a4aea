"""Lays a project out as pip would have installed it."""

import json
import sys
import textwrap

CONSOLE_SCRIPT = """\
#!{python}
# -*- coding: utf-8 -*-
import re
import sys
from {module} import main
if __name__ == '__main__':
    sys.argv[0] = re.sub(r'(-script\\.pyw|\\.exe)?$', '', sys.argv[0])
    sys.exit(main())
"""


def install(site, package, code="", *, url=None, distribution=None, installer="pip"):
    """Write a package with a module `train`, and return that module's path. `url` is where it came from."""
    (site / package).mkdir(parents=True)
    (site / package / "__init__.py").touch()
    (module := site / package / "train.py").write_text(textwrap.dedent(code))
    (metadata := site / f"{distribution or package}-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: {distribution or package}\nVersion: 1.0\n")
    (metadata / "RECORD").write_text(f"{package}/__init__.py,,\n{package}/train.py,,\n")
    (metadata / "INSTALLER").write_text(f"{installer}\n")
    if url:
        (metadata / "direct_url.json").write_text(json.dumps({"dir_info": {}, "url": url}))
    return module


def console_script(prefix, name, module):
    """Write the program for the entry point `module:main`, and return its path."""
    (prefix / "bin").mkdir(parents=True, exist_ok=True)
    (script := prefix / "bin" / name).write_text(CONSOLE_SCRIPT.format(python=sys.executable, module=module))
    script.chmod(0o755)
    return script
