"""What the probe and the supervisor agree on.

Each process keeps two files in the channel's folder, named `PID-NANOSECONDS`: a counter file of 64-bit words, which it
maps into memory, and a log of JSON lines, `[kind, key, fields]`. A later line replaces one of the same kind and key.
"""

from __future__ import annotations

import os
import sys

VARIABLE = "HANGDOCTOR_PROBE"
COUNTERS_SUFFIX = ".counters"
LOG_SUFFIX = ".log"
# One for the whole folder. It grows by a byte whenever a process goes to a rendezvous.
RENDEZVOUS_MARKS = "rendezvous"
# Only while the process's responder is being asked: marshalled `(number, kind, argument, follows)`; a log line.
REQUEST_SUFFIX, ANSWER_SUFFIX = ".request", ".answer"
# A file of this name in the folder tells every process to start its responder.
RESPONDERS_WANTED = "respond"
# Only if the setting is given: a file with the names of the installed packages that are the user's.
USER_PACKAGES = "user-packages"
RESPONDER_NAME = "hangdoctor"
# A log that outgrows this is rewritten with only the records that are still kept.
LOG_BYTES = 512 * 1024

WORD = 8
# The header's words.
MODULES_ADDRESS, EXITING, FAILED, SLOTS_USED, HAS_PHASES, LAST_WORDS_LENGTH, METERS_USED = range(7)
# The responder's thread id, or 0; and the number of the latest request, the one word that the supervisor writes.
RESPONDER, REQUEST = 8, 9
# Not zero while an alarm may be pending. The signals that have a Python handler, one bit each from the lowest. The
# address of a dictionary of those handlers by number, which under WAKEUP_FD has the descriptor that signals write to.
ALARM, HANDLED_SIGNALS, HANDLERS_ADDRESS = 7, 10, 11
WAKEUP_FD = 0
UNKNOWN_ALARM = -1
UNKNOWN_TID = -1
HEADER_BYTES = 16 * WORD

# One slot per thread. The first, with thread id 0, has the counts of threads that gave theirs up or found none.
TID, ASKED, BATCHES, STEPS, MARKS, ITEMS = range(6)
SLOTS_AT, SLOT_BYTES, SLOTS = HEADER_BYTES, 8 * WORD, 128

# `SECONDS NAME`, padded with zeros.
PHASES_AT, PHASE_BYTES, PHASES = SLOTS_AT + SLOTS * SLOT_BYTES, 128, 16

# One line that could not be written to the log.
LAST_WORDS_AT, LAST_WORDS_BYTES = PHASES_AT + PHASES * PHASE_BYTES, 4096

# One meter of floats per DataLoader, in seconds or counts. WAITING_SINCE is on the monotonic clock, or 0.
DELIVERED, WAITED, WAITING_SINCE, LONGEST, EPOCHS, REPEATS, OPENING, CLOSING = range(8)
METERS_AT, METER_BYTES, METERS = LAST_WORDS_AT + LAST_WORDS_BYTES, 8 * WORD, 32

COUNTERS_BYTES = METERS_AT + METERS * METER_BYTES

PROBE_FOLDER = os.path.dirname(os.path.abspath(__file__))


def machine() -> str:
    """Return what tells apart the places where a pid means different things: hosts and pid namespaces."""
    if sys.platform != "linux":
        return ""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as file:
            return f"{file.read(8).decode()}-{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return ""


def injection(folder: str, supervisor_pid: int, python_path: str) -> dict[str, str]:
    """Return the environment variables that start the probe in every Python process."""
    boot = os.path.join(PROBE_FOLDER, "boot")
    others = [entry for entry in python_path.split(os.pathsep) if entry != boot] if python_path else []
    return {VARIABLE: f"{supervisor_pid}|{machine()}|{folder}", "PYTHONPATH": os.pathsep.join([boot, *others])}
