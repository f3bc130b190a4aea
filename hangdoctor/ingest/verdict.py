"""Decides what a text shows: a hang, a crash, too little to tell, or no trouble at all."""

from __future__ import annotations

from hangdoctor.ingest.processes import ProcessDraft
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


def judge(relevant: Relevant, drafts: list[ProcessDraft]) -> tuple[Verdict, list[str]]:
    """Return the verdict, and what the reader of the report should know about its limits."""
    gaps = []
    if survived := relevant.survived + (0 if relevant.shows_trouble else len(relevant.deaths)):
        gaps.append(f"Left aside: {survived} error(s) or stack dump(s) after which the job went on.")
    if not relevant.shows_trouble:
        return "ok", [LOOKED_FOR, *gaps]
    kinds = {logged.kind for logged in relevant.log_messages}
    if stops := [logged for logged in relevant.log_messages if logged.kind == "stop"]:
        gaps.append(f"The job was ended from outside: {mask_message(stops[-1].message)}")
    if relevant.cut:
        gaps.append("A traceback stops before its error. Pass the text up to its last line.")
    if _is_stuck(relevant, drafts) and not _crashed_after_dumps(relevant):
        return "hang", gaps
    if relevant.crashes or "crash" in kinds or any(dump.fatal for dump in relevant.dumps):
        return "failed", gaps
    if "aftermath" in kinds and "stop" not in kinds and not relevant.interrupts:
        return "failed", gaps
    return "hang" if "wait" in kinds else "unknown", gaps


def _crashed_after_dumps(relevant: Relevant) -> bool:
    # Ctrl-C sets off errors of its own in other processes.
    if relevant.interrupts:
        return False
    ends = [trace.position for trace in relevant.crashes if is_uncaught(trace)]
    timeouts = [logged.position for logged in relevant.log_messages if logged.kind == "crash" and logged.collective]
    fatal = [dump for dump in relevant.dumps if dump.fatal]
    # C++ prints `what():` for an uncaught exception. An abort that follows an error is part of a crash.
    errors = relevant.crashes or any(
        logged.message.startswith("what") or logged.collective for logged in relevant.log_messages
    )
    if fatal and (errors or not all(map(_is_requested, fatal))):
        return True
    last_crash = max([*ends, *timeouts], default=0)
    last_dump = max((dump.position for dump in relevant.dumps), default=-1)
    return last_crash > last_dump


def _is_requested(dump: Dump) -> bool:
    """Return whether the abort seems to have been sent to get a dump, as `timeout -s ABRT` does."""
    return dump.fatal == "Aborted" and any(t.interrupted and seems_to_wait(t.frames) for t in dump.threads)


def _is_stuck(relevant: Relevant, drafts: list[ProcessDraft]) -> bool:
    if any(map(is_test_timeout, relevant.interrupts)):
        return True
    # Workers and launchers wait in a healthy job too, so they count only if no main process is shown.
    shown = [draft for draft in drafts if draft.threads and draft.kind != "helper"]
    mains = [draft for draft in shown if draft.kind == "main"]
    children = [draft for draft in shown if draft.kind == "child"]
    judged = mains or children or shown
    timed = any(dump.timed for dump in relevant.dumps)
    return any(_stands_still(draft, timed, has_peers=len(judged) > 1) for draft in judged)


def _stands_still(draft: ProcessDraft, timed: bool, has_peers: bool) -> bool:
    threads = [draft.main_thread] if draft.main_thread else draft.threads
    if draft.moved is None:
        return timed or all(_waits(thread) or (has_peers and _in_backward(thread)) for thread in threads)
    if draft.moved:
        # A loop that polls is caught on a different line each time.
        return timed and all(seems_to_wait(thread.frames) for thread in threads)
    return True


def _waits(thread: Thread) -> bool:
    return thread.wants_gil or thread.state == "sleeping" or seems_to_wait(thread.frames)


def _in_backward(thread: Thread) -> bool:
    """Return whether the thread is in `backward`, where one of several ranks waits for the others."""
    frame = next((frame for frame in thread.frames if not frame.native), None)
    return frame is not None and is_at(frame, Place.BACKWARD)
