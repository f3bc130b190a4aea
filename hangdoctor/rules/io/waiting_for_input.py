"""A prompt or a debugger waits for a person."""

from __future__ import annotations

import shlex

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import finding
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.spec import Place
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op


def match(graph: WaitGraph) -> Finding | None:
    node = next(graph.waiting(Op.INPUT), None)
    if node is None:
        return None
    if find(node.frames, Place.DEBUGGER):
        summary = "a debugger waits for a command."
        fixes = [Fix("remove the breakpoint, or turn breakpoint() off for unattended runs:", "PYTHONBREAKPOINT=0")]
    elif not node.frames:
        summary = f"`{shlex.join(node.process.command[:6])}`, which the job started, reads the job's own input."
        fixes = [
            Fix(
                "give it the file or the input that it lacks; if it needs none, start it with",
                "stdin=subprocess.DEVNULL",
            )
        ]
    else:
        summary = "the job waits for someone to type, and nobody does."
        fixes = [Fix("take the answer from an option, and ask only when a person is there:", "if sys.stdin.isatty():")]
    stdin = node.process.files.get(0)
    return finding(
        graph,
        RULE.name,
        node,
        summary,
        basis=Basis.OWNER,
        evidence=[f"Its input is a {stdin.kind} that is open but silent." if stdin and stdin.kind != "other" else ""],
        fixes=[*fixes, Fix("run the job with `< /dev/null`, so that a prompt fails at once.")],
    )


RULE = Rule(
    name="waiting-for-input",
    kind="hang",
    what="`input()`, a debugger or a prompt waits for a person.",
    why="In CI, under a scheduler or behind a redirect nobody sees the question, and standard input stays open.",
    recognised="A thread on the wait chain reads standard input or stands in a debugger. At a terminal that is no "
    "hang, except under `--ci`.",
    references=(("wandb requires an interactive prompt", "https://github.com/wandb/wandb/issues/592"),),
    match=match,
)
