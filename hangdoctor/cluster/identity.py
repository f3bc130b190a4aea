"""Which multi-machine job a supervisor watches a part of. The report folder cannot tell: two jobs may use one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from hangdoctor.model.cluster import Machine, is_local
from hangdoctor.model.snapshot import Process
from hangdoctor.redact import mask_message
from hangdoctor.store import host_name

JOB_VARIABLE = "HANGDOCTOR_JOB_ID"


def machine_of(processes: Iterable[Process], environment: Mapping[str, str]) -> Machine | None:
    """Return this supervisor's part of the job, or None if it sees the whole job."""
    joined = sorted((p for p in processes if p.rendezvous), key=lambda process: process.started_at or 0)
    agent = next((p.rendezvous for p in reversed(joined) if p.rendezvous and p.rendezvous.nodes), None)
    numbered = [process for process in joined if process.rank is not None]
    # A restart may give this machine other ranks.
    current = [process for process in numbered if not process.ending] or numbered
    last_start = (current[0].started_at or 0) if current else 0
    current += [p for p in numbered if p.ending and (p.ending.at or 0) > last_start]
    ranks = tuple(sorted({process.rank or 0 for process in current}))
    world_size = max((process.world_size or 0 for process in current), default=0) or None
    rendezvous = agent or (numbered[-1].rendezvous if numbered else None)
    is_whole = agent.nodes == (1, 1) if agent else len(ranks) >= (world_size or 0)
    if rendezvous is None or is_whole:
        return None
    host = host_name()
    address = rendezvous.address
    if is_local(address) and "://" not in address:
        # `localhost` is another place on each machine.
        address = f"{host}/{address}"
    if slurm := environment.get("SLURM_JOB_ID"):
        # The first node often calls itself localhost. A requeued job keeps its id.
        port = re.sub(r"^.*:(\d+)$", r"\1", rendezvous.address)
        address = f"slurm {slurm}.{environment.get('SLURM_RESTART_COUNT', '0')} {port}"
    job = environment.get(JOB_VARIABLE) or f"{address} {rendezvous.run_id}".strip()
    fewest, most = agent.nodes if agent and agent.nodes else (None, None)
    # An elastic job has no fixed number of machines.
    count = fewest if fewest == most else None
    return Machine(host, _saved_name(job), ranks, world_size, count)


def _saved_name(job: str) -> str:
    """Return a job's name masked. A random one looks like a secret, and must still differ from the next job's."""
    masked = mask_message(job, 300)
    if masked == job:
        return job
    return f"{masked} {digest(job)[:8]}"


def digest(job: str) -> str:
    # It loads OpenSSL, which is a tenth of a supervisor's memory, and only a job of several machines needs it.
    import hashlib

    return hashlib.sha256(job.encode(errors="replace")).hexdigest()


def is_launched_apart(environment: Mapping[str, str]) -> bool:
    """Return whether a scheduler or an operator started this command as one of several."""
    return any(environment.get(name, "1") != "1" for name in ("SLURM_NTASKS", "WORLD_SIZE"))
