"""A loop of the user's that keeps asking whether something has happened is a wait for that."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.waits.python_waits import USUAL_RESOURCE
from hangdoctor.analyze.waits.types import Resource, Timeout, Wait, identity
from hangdoctor.libraries.calls import AGGREGATES, POLLS, TESTS_FILE
from hangdoctor.libraries.frames import Frames, user_frames
from hangdoctor.libraries.objects import resource_type, variable
from hangdoctor.model.frames import Call, Frame, Loop, Value
from hangdoctor.model.snapshot import Process, Thread
from hangdoctor.model.waits import Op, ResourceId, ResourceType

# The share of a core, time spent queueing for one included, from which a thread counts as computing.
COMPUTING_SHARE = 0.1
# The sleep of a loop may be in a helper, or in a helper's helper.
LOOP_DEPTH = 3


def polled_wait(process: Process, thread: Thread, frames: Frames) -> Wait | None:
    """Return what the innermost loop of a sleeping or running thread polls for."""
    frame = next((frame for frame in user_frames(frames)[:LOOP_DEPTH] if frame.loops), None)
    if frame is None or not frame.loops[0].open_ended or variable(frames, "lock_filename"):
        return None
    loop = frame.loops[0]
    if _spins(thread) and not _only_asks(loop):
        return None
    if question := _main_question(process, frame, loop):
        return question
    if loop.awaits_removal or loop.names_lock:
        basis = Basis.SOURCE if loop.awaits_removal else Basis.GUESS
        return Wait(Op.FILE_LOCK, Resource(ResourceType.LOCK_FILE, shared=True), Timeout.POLLED, basis)
    deciding = [call for call in loop.calls if call.decides or not loop.exit_tests]
    if all(call.method in TESTS_FILE | AGGREGATES | {"sleep"} for call in deciding):
        # It watches a variable, or waits for a file to appear.
        return Wait(Op.SLEEP, Resource(shared=True), Timeout.POLLED)
    return None


def _spins(thread: Thread) -> bool:
    """Return whether a thread runs, and was not just caught between two sleeps."""
    activity = thread.activity
    between_sleeps = activity and activity.was_waiting and activity.cpu_s < COMPUTING_SHARE * activity.seconds
    return thread.state == "running" and not between_sleeps


def _only_asks(loop: Loop) -> bool:
    methods = {call.method for call in loop.calls} - AGGREGATES - {"sleep"}
    return bool(methods) and all(method in POLLS or method in TESTS_FILE for method in methods)


def _main_question(process: Process, frame: Frame, loop: Loop) -> Wait | None:
    """Return the wait of the question that ends the loop, or else of any that it asks."""
    asked = [(call, frame.values.get(call.receiver), None) for call in loop.calls if call.method in POLLS]
    questions: list[tuple[Call, Value | None, ResourceId | None]] = list(asked)
    deciding_lines = {call.line for call in loop.calls if call.decides}
    for use in frame.uses or ():
        if use.value and use.via in deciding_lines:
            questions.append((use.call, use.value, ResourceId.parse(use.resource)))
    questions.sort(key=lambda question: (not question[0].decides, question[1] is None))
    waits = [wait for question in questions if (wait := _wait_of(process, *question))]
    # A loop that also ends in another way only checks an event now and then, to know when to give up.
    signals = [wait for wait in waits if wait.op is Op.SIGNAL and loop.exit_tests <= 1]
    return next((wait for wait in waits if wait.op is not Op.SIGNAL), signals[0] if signals else None)


def _wait_of(process: Process, call: Call, value: Value | None, known: ResourceId | None) -> Wait | None:
    op, kind = POLLS[call.method], resource_type(value)
    if op is Op.PROCESS and kind in (ResourceType.THREAD, ResourceType.CONNECTION):
        op = Op.THREAD if kind is ResourceType.THREAD else Op.GET
    elif ((value and not kind) or not call.receiver) and op is not Op.FILE_LOCK:
        # A function of that name, or a method of something else.
        return None
    known = known or identity(process, value)
    label = "" if op is Op.FILE_LOCK else call.receiver
    shared = known is None or known.is_shared
    resource = Resource(kind or USUAL_RESOURCE.get(op, ResourceType.EVENT), known, label, value, shared)
    return Wait(op, resource, Timeout.POLLED, Basis.REACHABLE if kind else Basis.SOURCE)
