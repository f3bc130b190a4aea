"""Reads single lines of a log: errors from torch, launchers, schedulers and the kernel, and signs of progress."""

from __future__ import annotations

import re
from typing import Literal

from msgspec.structs import replace

from hangdoctor.ingest.parsers.tracebacks import exception_line
from hangdoctor.ingest.prefixes import Line
from hangdoctor.ingest.records import Evidence, LogMessage, Trace
from hangdoctor.libraries.frames import find, function_of
from hangdoctor.libraries.known.torch_distributed import BACKWARD_COLLECTIVE
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Collective, Ending

# By Linux's numbers, whatever machine reads the log.
_SIGNALS = {1: "HUP", 2: "INT", 3: "QUIT", 4: "ILL", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL", 11: "SEGV", 15: "TERM"}
# Every line that the patterns below can match holds one of these, and few other lines do.
_HINT = re.compile(
    r"rror|RROR|NCCL|ill|oom|OOM|emory|xit|ault|bort|imed out|imeout|aiting|what\(\)|rank  |An attempt|CANCELLED"
    r"|exceeded|MEMLIMIT|Illegal|last enqueued|Exception|StopIteration"
)
_WATCHDOG = re.compile(
    r"(?:\[Rank (?P<rank>\d{1,6})\] )?(?:Watchdog caught|Caught) collective operation timeout: Work\w+\("
    r"(?:SeqNum=(?P<sequence>\d{1,18}), )?(?:OpType=(?P<operation>\w+))?"
    r"(?:, NumelIn=(?P<numel>\d+)|, TensorShape=(?P<shape>\[[^\]]{0,80}\]))?.*"
)
_STATUS = re.compile(
    r"\[PG (?:ID )?(?P<id>\w+)(?: PG GUID (?P<guid>\w+))?[^\]]{0,100}?Rank (?P<rank>\d{1,6})\].{0,600}?"
    r"[Ll]ast enqueued (?:NCCL )?work: (?P<enqueued>-?\d{1,18}),"
    r".{0,60}?last completed (?:NCCL )?work: (?P<done>-?\d{1,18})"
)
_GLOO = re.compile(
    r"(?P<timeout>Timed out waiting \d+ms for (?:recv|send) operation)|gloo.{0,200}Connection (?:closed|reset) by peer"
)
_LAUNCHER = re.compile(r"failed \(exitcode: (-?\d{1,3})\) local_rank: (\d{1,6}) \(pid: (\d{1,9})\)")
_SUMMARY_RANK = re.compile(r"rank +: (\d{1,6}) \(local_rank: \d+\)$")
_SUMMARY_EXIT = re.compile(r"exitcode +: (-?\d{1,3}) \(pid: (\d{1,9})\)")
_KINDS: dict[Literal["crash", "aftermath", "wait", "stop"], str] = {
    "crash": (
        r"ERROR: Unexpected (?:bus error|segmentation fault|floating-point exception) encountered in worker"
        r"|DataLoader worker \(pid[^:]{1,200}\) (?:is killed by signal|exited unexpectedly)"
        r"|Detected \d+ oom[-_]kill event|(?:Memory cgroup o|O)ut of memory: Kill(?:ed)? process \d+"
        r"|\b(?:Reason|reason|Status|status)\"?: +\"?OOMKilled|\"OOMKilled\": true|task \d+: Out Of Memory"
        r"|Exceeded (?:job|step) memory limit|TERM_MEMLIMIT|^what\(\): "
        r"|(?:^|\d +)(?:Segmentation fault|Bus error|Aborted|Illegal instruction)(?: +\(core dumped\)|$)"
        r"|^Killed$|line \d+: +\d+ (?:Killed|Bus error|Segmentation fault)\b"
        r"|Error while creating shared memory segment|^An attempt has been made to start a new process before"
        r"|\[c10d\] (?:The client socket has timed out after|waitForInput: socket .{0,200}timed out)"
    ),
    "aftermath": r"srun: error: .{0,200}: (?:Exited with exit code|Killed|Aborted|Bus error|Segmentation fault)",
    "wait": r"Waiting in store based barrier to initialize process group",
    "stop": r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT|has exceeded the maximum execution time",
}
_TROUBLE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_PROGRESS = re.compile(
    r"(?i)(?<![a-z])(?:epoch|step|iter(?:ation)?|batch|loss|acc(?:uracy)?)[\"' :=\[#]{1,4}\d|\d ?(?:it/s|s/it)|\d%\|"
)
# Characters from the start of a line.
_PROGRESS_WITHIN = 300
_FINISHED = re.compile(
    r"(?i)^(?:.{0,80}[ :\]])?(?:training|run|job) (?:is |has )?(?:finished|complete|completed|done)\b"
    r"|^(?:done|finished(?: training)?)[.!]?$|^=+ \d+ passed|`Trainer\.fit` stopped: `max_|\{'train_runtime'"
)


def _ending(exit_code: int) -> Ending:
    """Return the ending that multiprocessing's exit code stands for: a signal is negative."""
    if exit_code >= 0:
        return Ending(status=exit_code)
    return Ending(signal=f"SIG{_SIGNALS.get(-exit_code, -exit_code)}")


class LogMessageReader:
    """Reads the lines of one writer that belong to no stack."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._summary_rank: int | None = None

    def feed(self, line: Line) -> None:
        """Record what the line says, if anything."""
        text = line.text
        if _HINT.search(text) and self._trouble(line):
            return
        if _PROGRESS.search(text, 0, _PROGRESS_WITHIN):
            self._evidence.progress.setdefault(line.writer.file, []).append(line.position)
        elif _FINISHED.match(text):
            self._evidence.finished[line.writer.file] = line.position

    def _trouble(self, line: Line) -> bool:
        text = line.text
        if (bare := exception_line(text)) and bare[1]:
            self._evidence.traces.append(Trace(line.writer, line.position, type=bare[0], message=bare[1]))
        elif logged := _collective_message(line) or self._launcher_message(line):
            self._evidence.log_messages.append(logged)
        elif found := _TROUBLE.search(text):
            kind = next(kind for kind in _KINDS if found[kind])
            self._evidence.log_messages.append(LogMessage(line.writer, line.position, text[found.start() :], kind))
        else:
            return False
        return True

    def _launcher_message(self, line: Line) -> LogMessage | None:
        if summary := _SUMMARY_RANK.match(line.text):
            self._summary_rank = int(summary[1])
        elif (ended := _SUMMARY_EXIT.match(line.text)) and self._summary_rank is not None:
            rank, ending = self._summary_rank, _ending(int(ended[1]))
            return LogMessage(line.writer, line.position, "", "aftermath", rank, int(ended[2]), ending)
        elif failed := _LAUNCHER.search(line.text):
            ending = _ending(int(failed[1]))
            return LogMessage(
                line.writer, line.position, failed[0], "aftermath", int(failed[2]), int(failed[3]), ending
            )
        return None


def _operation(name: str) -> str:
    return name.lower().replace("_", "")


def _collective_message(line: Line) -> LogMessage | None:
    """Return what a line of NCCL's watchdog says about its rank's latest collective."""
    if "NCCL" not in line.text and "collective" not in line.text and "PG " not in line.text:
        return None
    # The rank in the message counts within its process group; the prefix has the global one.
    prefix = re.search(r"\[rank(\d{1,6})\]", line.text)
    rank = int(prefix[1]) if prefix else line.writer.rank
    if found := _WATCHDOG.search(line.text):
        # The C++ runtime repeats the message without the prefix.
        if found["rank"] and rank is None:
            rank = int(found["rank"])
        kind: Literal["crash", "aftermath"] = "aftermath" if "terminated with exception" in line.text else "crash"
        return LogMessage(line.writer, line.position, found[0], kind, rank, collective=_timed_out(found))
    if found := _STATUS.search(line.text):
        group = found["guid"] or found["id"]
        collective = Collective("", int(found["enqueued"]), group, finished=found["enqueued"] == found["done"])
        rank = int(found["rank"]) if rank is None else rank
        return LogMessage(line.writer, line.position, "", "detail", rank, collective=collective)
    return None


def _timed_out(found: re.Match[str]) -> Collective:
    sequence = int(found["sequence"]) if found["sequence"] else None
    sizes = found["numel"] or found["shape"] or ""
    return Collective(_operation(found["operation"] or ""), sequence, sizes=sizes, timed_out=True)


def collective_in(trace: Trace) -> Collective | None:
    """Return the collective that an exception ended: one that timed out, or whose peer went away."""
    if found := _WATCHDOG.search(trace.message):
        return replace(_timed_out(found), frames=tuple(trace.frames))
    if not (found := _GLOO.search(trace.message)):
        return None
    if find(trace.frames, Place.CREATES_GROUP):
        return None
    return Collective(_operation_on(trace.frames), frames=tuple(trace.frames), timed_out=bool(found["timeout"]))


def _operation_on(frames: list[Frame]) -> str:
    """Return the collective that a stack is in. gloo's messages do not name it."""
    if call := find(frames, Place.COLLECTIVE_API):
        return _operation(function_of(call))
    return BACKWARD_COLLECTIVE if find(frames, Place.BACKWARD) else ""
