"""Stack frames, and what the source code says about them."""

from __future__ import annotations

from typing import Literal

from hangdoctor.model.base import Record


class Value(Record, frozen=True):
    """An object that a frame refers to. Only identity and a few named fields are kept, never contents."""

    address: int
    # The nearest class that the analysis knows, such as Queue, else the object's own.
    type: str = ""
    number: int | None = None
    text: str | None = None
    fields: dict[str, int | str | tuple[int, ...]] = {}


class Call(Record, frozen=True):
    """`receiver.method(...)` in the source. A `with receiver:` is the method `__enter__`."""

    receiver: str
    method: str
    line: int
    function: str = ""
    # With its file, this identifies the function: its first line, or 0 for a module's top level.
    function_line: int | None = None
    # Whether an argument is the constant None, as a sentinel usually is.
    passes_none: bool = False
    # In a loop's calls: whether its result decides when the loop ends.
    decides: bool = False
    # Whether it is given a timeout or a deadline by name.
    has_timeout: bool = False


class Use(Record, frozen=True):
    """A call on a lock, a queue or the like, with the object that it acts on."""

    file: str
    call: Call
    # The resource's id. Empty where the receiver could not be read.
    resource: str = ""
    # The line of the frame's own function that makes the call, itself or through helpers.
    via: int = 0
    # For a call that asks whether something has happened, or notifies a condition: the object itself.
    value: Value | None = None


class Guard(Record, frozen=True):
    """An `if` that a frame's line stands under."""

    line: int
    # What its test compares for equality or takes as true, and what it calls: `args.rank`, `dist.get_rank()`.
    operands: tuple[str, ...] = ()


class Branch(Record, frozen=True):
    """A statement at which ranks can go different ways."""

    kind: Literal["if", "while", "except"]
    line: int
    # The first line of its `else`, or 0, and its last line.
    else_line: int = 0
    end: int = 0
    # The variables and attributes that its test reads, and the functions that it calls.
    operands: tuple[str, ...] = ()
    # How one of its arms jumps away, and the line of the innermost loop around it.
    jump: Literal["", "break", "continue", "return"] = ""
    loop: int = 0

    @property
    def ends_loop(self) -> bool:
        return bool(self.loop) and (self.kind == "while" or self.jump in ("break", "return"))


class Loop(Record, frozen=True):
    """A loop around a frame's line."""

    line: int
    # A `while` that no clock or counter bounds, or a `for` over an endless iterator.
    open_ended: bool = False
    calls: tuple[Call, ...] = ()
    # Only in older snapshots: whether a name or a string in it speaks of a lock.
    names_lock: bool = False
    # Whether it goes on for as long as some file exists, and the expression for that file.
    awaits_removal: bool = False
    path: str = ""
    # How many tests can end it, and the names that they read without calling them, less all before the last dot.
    exit_tests: int = 0
    watches: tuple[str, ...] = ()
    # The exceptions that a handler inside it catches and does not raise again.
    catches: tuple[str, ...] = ()


class Frame(Record, frozen=True):
    """One call on a stack."""

    function: str
    # With forward slashes. For a native frame, the library.
    file: str
    line: int = 0
    user: bool = False
    native: bool = False
    source: str = ""
    # The calls of this statement, the locks that it runs under, and the loops around it, innermost first.
    calls: tuple[Call, ...] = ()
    holds: tuple[Call, ...] = ()
    loops: tuple[Loop, ...] = ()
    # By the expression that names them, such as `self.lock`.
    values: dict[str, Value] = {}
    # As in Call.
    function_line: int | None = None
    # The `if` statements around the line, and the functions whose results it has entered with `with`.
    guards: tuple[Guard, ...] = ()
    contexts: tuple[str, ...] = ()
    # The exceptions that its function would catch at this line, and not raise again.
    catches: tuple[str, ...] = ()
    # The global variables, attributes and containers that its function changes, named as in Loop.watches.
    changes: tuple[str, ...] = ()
    # Traced through the job's memory, helpers included: what the function does anywhere, and the locks that it has
    # taken by this line. None where that could not be done.
    uses: tuple[Use, ...] | None = None
    held: tuple[Use, ...] = ()
    # In the user's code: the packages that the statement calls, as far as its file shows.
    packages: tuple[str, ...] = ()
    # The module of a library's file that lies outside any installation, so that its path does not tell.
    module: str = ""
    # Whether the line runs on the way out with an exception: in a `finally`, or in a handler that raises or exits.
    cleans_up: bool = False
    # In a rank only: the branches of its function, and the keys that the line asks torch's store for.
    branches: tuple[Branch, ...] = ()
    keys: tuple[str, ...] = ()

    @property
    def tests(self) -> tuple[Guard | Branch, ...]:
        return (*self.guards, *self.branches)


# The most calls that a SourceFile keeps.
MAX_CALLS = 400


class SourceFile(Record, frozen=True):
    """The parts of one of the user's files that a report may need after the file is gone."""

    lines: dict[int, str] = {}
    # Its calls that lock, feed, signal, start or end something.
    calls: tuple[Call, ...] = ()
    # Whether the file could be parsed, and none of those calls was left out.
    complete: bool = False
