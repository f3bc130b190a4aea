"""The programs that illustrate a rule: one that shows the problem, and the same with its fix."""

from __future__ import annotations

import ast
import difflib
import sys
from dataclasses import dataclass
from pathlib import Path

from hangdoctor.model.base import HangdoctorError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the scenarios inside the package, a checkout beside it.
SCENARIOS = _PACKAGE / "scenarios" if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parent / "scenarios"
EXAMPLE_NAMES = ("hangs.py", "fails.py", "slow.py", "wrong.py")
# Ends the lines of an example that a report should point at.
MARK = "  # <- here"


@dataclass(frozen=True)
class Program:
    """A scenario's file, with its docstring set apart from its code."""

    path: Path
    caption: str
    code: str


@dataclass(frozen=True)
class Scenario:
    """A rule's example and its fixed twin."""

    example: Program
    fixed: Program
    # From scenario.toml, for an example that plain `python` cannot run: its command, and the test that runs it.
    command: str = ""
    tested_in: str = ""

    def diff(self) -> str:
        """Return the fix as a unified diff without headers, with `...` between its hunks."""
        before, after = (program.code.replace(MARK, "").splitlines() for program in (self.example, self.fixed))
        lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
        return "\n".join(" ..." if line.startswith("@@") else line.rstrip() for line in lines).strip("\n")


def read_scenario(rule: str) -> Scenario:
    """Return the scenario of the rule with this name."""
    folder = SCENARIOS / rule
    example = next((folder / name for name in EXAMPLE_NAMES if (folder / name).exists()), folder / EXAMPLE_NAMES[0])
    settings = folder / "scenario.toml"
    try:
        extras = tomllib.loads(settings.read_text(encoding="utf-8")) if settings.exists() else {}
        programs = _read_program(example), _read_program(folder / "fixed.py")
    except OSError as error:
        raise HangdoctorError(f"cannot read {error.filename}: {error.strerror}; reinstall hangdoctor") from None
    return Scenario(*programs, command=extras.get("command", ""), tested_in=extras.get("tested_in", ""))


def _read_program(path: Path) -> Program:
    source = path.read_text(encoding="utf-8")
    module = ast.parse(source)
    docstring = ast.get_docstring(module) or ""
    code = source.splitlines()[module.body[0].end_lineno if docstring else 0 :]
    return Program(path, " ".join(docstring.split()), "\n".join(code).strip("\n"))
