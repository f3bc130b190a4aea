"""Finds this user's supervised jobs, and asks how they are doing."""

from __future__ import annotations

import socket
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from msgspec.structs import replace

from hangdoctor.libraries.commands import program_name
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.status import Job
from hangdoctor.redact import mask_arguments
from hangdoctor.status import places
from hangdoctor.store import STATUS, host_name

# A supervisor answers within milliseconds. These are for one that is frozen, and for a look at a very large job.
_FIGURES_S, _EVERYTHING_S = 3.0, 5.0
_AT_ONCE = 32
_ANSWER_BYTES = 1 << 22
# A file is rewritten every 5 s. Its writer is called silent after the first time, and forgotten after the second.
_SILENT_S, _FORGOTTEN_S = 30.0, 600.0


def find_jobs(pid: int | None = None, report_dir: Path | None = None) -> list[Job]:
    """Return this machine's jobs, or those of any machine that report to a folder.

    With a pid, return only the job that it belongs to, and all that is known of that.
    """
    owners = _with_ancestors(pid) if pid is not None else []
    addresses = places.own_addresses()
    filed = list(_filed(report_dir or places.private_folder())) if report_dir or not places.HAS_SOCKETS else []
    if report_dir:
        local = {job.supervisor_pid for job in filed if _is_local(job)}
        addresses = [address for address in addresses if address.supervisor_pid in local]
    if pid is not None:
        nearest = _nearest(owners, [address[1:] for address in addresses])
        addresses = [address for address in addresses if nearest in address[1:]]
        filed = [job for job in filed if {job.pid, job.supervisor_pid} & set(owners if _is_local(job) else [pid])]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        asked = list(filter(None, pool.map(lambda address: _ask(address, pid is not None), addresses)))
    # A suspended supervisor's last file says more than its silence.
    known = {identity(job): job if pid is not None else replace(job, positions=(), stall=None) for job in filed}
    jobs = known | {identity(job): job if job.answering else held(known.get(identity(job), job)) for job in asked}
    return sorted(jobs.values(), key=lambda job: (job.ranks[:1], job.host, job.pid))


def identity(job: Job) -> tuple[str, int, int]:
    return job.host, job.supervisor_pid, job.pid


def held(job: Job) -> Job:
    """Return a job whose supervisor is suspended, with the figures that still hold."""
    return replace(job, state="held", answering=False, age_s=0.0, alarm_in_s=None, positions=(), stall=None)


def _with_ancestors(pid: int) -> list[int]:
    with suppress(psutil.Error, ValueError, OverflowError):
        return [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
    return [pid]


def _nearest(owners: list[int], known: Collection[Collection[int]]) -> int | None:
    """A supervised job may run another."""
    return next((owner for owner in owners if any(owner in pids for pids in known)), None)


def _ask(address: places.Address, wants_everything: bool) -> Job | None:
    """Return a supervisor's fullest answer that comes in time. None: it has gone, or is another user's."""
    job = None
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as answers:
            link.settimeout(_FIGURES_S)
            if _is_stopped(address.supervisor_pid):
                return _unanswered(address)
            link.connect(address.name)
            if not places.is_own(link):
                return None
            link.sendall(places.EVERYTHING if wants_everything else places.FIGURES)
            while line := answers.readline(_ANSWER_BYTES):
                job = msgspec.json.decode(line, type=Job)
                link.settimeout(_EVERYTHING_S)
    except (TimeoutError, BlockingIOError):
        return job or _unanswered(address)
    except (OSError, msgspec.DecodeError):
        pass
    return job


def _is_stopped(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False


def _unanswered(address: places.Address) -> Job | None:
    """Return what the system tells of a job, if it and its supervisor are this user's."""
    with suppress(psutil.Error):
        process, supervisor = psutil.Process(address.job_pid), psutil.Process(address.supervisor_pid)
        if process.username() == supervisor.username() == psutil.Process().username():
            command = mask_arguments(process.cmdline())
            return Job(
                process.pid,
                "held",
                name=program_name(command),
                command=command,
                host=host_name(),
                supervisor_pid=supervisor.pid,
                answering=False,
            )
    return None


def _filed(folder: Path) -> Iterator[Job]:
    """Yield the jobs whose files are in a report folder, or in one below it."""
    try:
        files = [*folder.glob(f"*/{STATUS}"), *folder.glob(f"*/*/{STATUS}")]
    except OSError as error:
        raise HangdoctorError(f"cannot read {folder}: {error.strerror}; check the path and its permissions") from None
    for path in files:
        # Another user's cannot be read, and one whose job has just ended is gone.
        with suppress(OSError, msgspec.DecodeError, ValueError):
            age_s = max(time.time() - path.stat().st_mtime, 0)
            if age_s < _FORGOTTEN_S and path.is_file():
                with path.open("rb") as file:
                    job = msgspec.json.decode(file.read(_ANSWER_BYTES), type=Job)
                if not _is_local(job) or psutil.pid_exists(job.supervisor_pid):
                    yield _aged(job, round(age_s, 1))


def _is_local(job: Job) -> bool:
    return job.host == host_name()


def _aged(job: Job, age_s: float) -> Job:
    job = replace(job, age_s=age_s, answering=age_s < _SILENT_S)
    if job.state in ("progressing", "held") or not job.answering:
        return job
    alarm_in_s = job.alarm_in_s and round(max(job.alarm_in_s - age_s, 0), 1)
    return replace(job, stalled_s=round((job.stalled_s or 0) + age_s, 1), alarm_in_s=alarm_in_s)
