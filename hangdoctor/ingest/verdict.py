"""Decides what a text shows: a hang, a crash, a moment that says nothing, or no trouble at all."""

from __future__ import annotations

from hangdoctor.ingest.processes import Draft
from hangdoctor.ingest.records import Dump
from hangdoctor.ingest.recovered import Relevant, is_test_timeout, is_uncaught
from hangdoctor.libraries.apparent_waits import seems_to_wait
from hangdoctor.libraries.frames import is_at
from hangdoctor.libraries.spec import Place
from hangdoctor.model.snapshot import Thread, Verdict
from hangdoctor.redact import mask_message

LOOKED_FOR = (
    "Looked for tracebacks (Python, Jupyter, rich, pytest), stack dumps (py-spy, pystack, faulthandler, "
    "pytest-timeout), and the error lines of DataLoader workers, NCCL, gloo, torchrun, Slurm and the OOM killer."
)


def judge(relevant: Relevant, drafts: list[Draft]) -> tuple[Verdict, list[str]]:
    """Return the verdict, and what the reader of the report should know about its limits."""
    gaps = []
    if survived := relevant.survived + (0 if relevant.shows_trouble else len(relevant.deaths)):
        gaps.append(f"Left aside: {survived} error(s) or stack dump(s) after which the job went on.")
    if not relevant.shows_trouble:
        return "ok", [LOOKED_FOR, *gaps]
    kinds = {notice.kind for notice in relevant.notices}
    gaps += [
        f"The job was ended from outside: {mask_message(n.message)}" for n in relevant.notices if n.kind == "stop"
    ][-1:]
    if relevant.cut:
        gaps.append("A traceback stops before its error. Pass the text up to its last line.")
    if _is_stuck(relevant, drafts) and not _crashed_after_dumps(relevant):
        return "hang", gaps
    if relevant.crashes or "crash" in kinds or any(dump.fatal for dump in relevant.dumps):
        return "failed", gaps
    if "echo" in kinds and "stop" not in kinds and not relevant.interrupts:
        return "failed", gaps
    return "hang" if "wait" in kinds else "unknown", gaps


def _crashed_after_dumps(relevant: Relevant) -> bool:
    # Ctrl-C sets off errors of its own in other processes.
    if relevant.interrupts:
        return False
    ends = [trace.position for trace in relevant.crashes if is_uncaught(trace)]
    timeouts = [notice.position for notice in relevant.notices if notice.kind == "crash" and notice.collective]
    fatal = [dump for dump in relevant.dumps if dump.fatal]
    # `timeout -s ABRT` is a way to get a dump; an abort that follows an error is part of a crash.
    errors = relevant.crashes or any(
        notice.message.startswith("what") or notice.collective for notice in relevant.notices
    )
    if fatal and (errors or not all(map(_is_requested, fatal))):
        return True
    return max([*ends, *timeouts], default=0) > max((dump.position for dump in relevant.dumps), default=-1)


def _is_requested(dump: Dump) -> bool:
    return dump.fatal == "Aborted" and any(t.interrupted and seems_to_wait(t.frames) for t in dump.threads)


def _is_stuck(relevant: Relevant, drafts: list[Draft]) -> bool:
    if any(map(is_test_timeout, relevant.interrupts)):
        return True
    # Workers wait all day in a healthy job, and so does a launcher.
    shown = [draft for draft in drafts if draft.threads and draft.role != "helper"]
    mains = [draft for draft in shown if draft.role == "main"] or [d for d in shown if d.role == "child"] or shown
    timed = any(dump.timed for dump in relevant.dumps)
    for draft in mains:
        threads = [draft.main_thread] if draft.main_thread else draft.threads
        if draft.moved is False or (draft.moved is None and timed):
            return True
        if not draft.moved and all(_waits(thread) or (len(mains) > 1 and _in_backward(thread)) for thread in threads):
            return True
        # A loop that polls is caught on a different line each time.
        if draft.moved and all(seems_to_wait(thread.frames) for thread in threads) and timed:
            return True
    return False


def _waits(thread: Thread) -> bool:
    return thread.wants_gil or thread.state == "sleeping" or seems_to_wait(thread.frames)


def _in_backward(thread: Thread) -> bool:
    """Return whether the thread is in `backward`, where one of several ranks waits for the others."""
    frame = next((frame for frame in thread.frames if not frame.native), None)
    return frame is not None and is_at(frame, Place.BACKWARD)
