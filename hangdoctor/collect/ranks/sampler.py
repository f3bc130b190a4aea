"""Compares the job's ranks all through a run, and samples one that the others keep waiting for."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.profile import Profile, fall_out_of_step
from hangdoctor.collect.ranks.readings import readings_since, written
from hangdoctor.collect.ranks.tally import Tally
from hangdoctor.collect.sampling import Budget, job_sources, with_excerpts
from hangdoctor.model.base import Record
from hangdoctor.model.rank_times import RankTime, RankTimes
from hangdoctor.model.snapshot import Snapshot

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.counter_file import CounterFile

# Ranks are looked for ever more rarely after the latest rendezvous, but before their rings have come round.
_SEARCH_BACK_OFF, _LONGEST_SEARCH_GAP_S = 20, 7.0
# Below what the advice needs, so that the stacks are there by then.
_SUSPECT_S, _SUSPECT_SHARE = 1.0, 0.12
_SUSPECTS_PER_ROUND = 2


class _Identity(Record, frozen=True):
    rank: int
    world_size: int


@dataclass
class _Rank:
    pid: int
    world_size: int
    profile: Profile
    # How many of its readings have been taken in.
    known: int = 0
    alive: bool = True


class RankSampler:
    """Call `tick` after the channel's counters were read. It never pauses the job, nor waits for a balanced one."""

    def __init__(
        self, channel: Channel | None, clock: Callable[[], float] = time.monotonic, user_packages: Sequence[str] = ()
    ) -> None:
        self._channel, self._clock, self._user_packages = channel, clock, user_packages
        self._rendezvous, self._rendezvous_at, self._search_at = 0, clock(), 0.0
        self._start_over()

    def tick(self) -> None:
        """Take in the ranks' readings, and at most one round of samples."""
        now, channel = self._clock(), self._channel
        if not channel:
            return
        if now >= self._search_at:
            self._search(channel, now)
        if self._ranks:
            self._read(channel, now)
            if self._budget.allows(now):
                self._sample(now)

    @property
    def may_advise(self) -> bool:
        """Whether a rank seems slow."""
        times = self._times()
        return bool(times and _suspects(times))

    def fill(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot with its ranks' times, and the source lines that they refer to."""
        ranks, times = self._ranks, self._times()
        if not (times and self._channel and any(rank.profile.has_stacks for rank in list(ranks.values()))):
            return replace(snapshot, rank_times=times)
        sources = job_sources(self._channel.all_records(), self._user_packages)
        sampled = tuple(replace(own, samples=ranks[own.rank].profile.samples(sources)) for own in times.ranks)
        frames = [frame for own in sampled for sample in own.samples for frame in sample.frames]
        return with_excerpts(replace(snapshot, rank_times=replace(times, ranks=sampled)), frames, sources)

    def _start_over(self) -> None:
        self._ranks: dict[int, _Rank] = {}
        self._tally, self._budget = Tally(), Budget()
        self._has_stepped = self._is_complete = False

    def _search(self, channel: Channel, now: float) -> None:
        if (count := channel.rendezvous_count(fresh=False)) != self._rendezvous:
            # After a restart, or in a script's next job, only the new ranks count.
            self._rendezvous, self._rendezvous_at = count, now
            self._start_over()
        self._search_at = now + min((now - self._rendezvous_at) / _SEARCH_BACK_OFF, _LONGEST_SEARCH_GAP_S)
        if not count or self._is_complete:
            return
        for pid in channel.responders().keys() - {rank.pid for rank in self._ranks.values()}:
            counters = channel.counter_file(pid)
            records = channel.records(pid) if counters and written(counters.data) else None
            identity = records.log.one("rank", _Identity) if records else None
            if not (counters and identity and identity.world_size > 1):
                continue
            if identity.rank in self._ranks:
                # Two jobs run at once, and nothing tells which ranks belong together.
                self._start_over()
                self._is_complete = True
                return
            self._ranks[identity.rank] = _Rank(pid, identity.world_size, _profile(pid, counters, now))
        self._is_complete = len(self._ranks) >= count

    def _read(self, channel: Channel, now: float) -> None:
        pids, live = set(channel.pids()), {}
        for number, rank in self._ranks.items():
            counters = channel.counter_file(rank.pid) if rank.alive and rank.pid in pids else None
            rank.alive = counters is not None
            if counters:
                live[number] = counters
        # What came before the first step was start-up.
        if not self._has_stepped and live and all(counters.thread_with("steps") for counters in live.values()):
            self._tally, self._budget, self._has_stepped = Tally(), Budget(), True
            for number, counters in live.items():
                rank = self._ranks[number]
                rank.profile, rank.known = _profile(rank.pid, counters, now), written(counters.data)
        for number, counters in live.items():
            rank = self._ranks[number]
            self._tally.add(number, readings_since(counters.data, rank.known))
            rank.known = written(counters.data)
        self._tally.settle(live, max(rank.world_size for rank in self._ranks.values()))

    def _times(self) -> RankTimes | None:
        # Copies, since a tick may run meanwhile.
        tally, ranks = self._tally, dict(self._ranks)
        own = tuple(
            RankTime(
                number,
                rank.pid,
                late=account.late.frozen(),
                waiting=account.waiting.frozen(),
                unexplained_s=account.unexplained_s,
                cpu_share=rank.profile.cpu_share,
                queued_share=rank.profile.queued_share,
            )
            for number, rank in sorted(ranks.items())
            if (account := tally.accounts.get(number))
        )
        if not (own and tally.watched_s):
            return None
        return RankTimes(tally.watched_s, max(rank.world_size for rank in ranks.values()), own, tally.on_device)

    def _sample(self, now: float) -> None:
        times = self._times()
        if not times or not all(rank.alive for rank in self._ranks.values()) or not (suspects := _suspects(times)):
            return
        self._budget.spend(now)
        for rank in self._ranks.values():
            rank.profile.measure(now)
        turn = self._budget.rounds * _SUSPECTS_PER_ROUND
        chosen = {suspects[(turn + offset) % len(suspects)].rank for offset in range(_SUSPECTS_PER_ROUND)}
        # While the others wait, a slow rank is at the end of its step, wherever it lost the time. Only a comparison
        # with the whole step of a quick rank shows the line.
        chosen.add(min(times.ranks, key=lambda own: own.excess_s).rank)
        fall_out_of_step()
        for rank in map(self._ranks.__getitem__, chosen):
            if threads := self._budget.threads(self._channel, rank.pid):
                rank.profile.add(threads)


def _suspects(times: RankTimes) -> list[RankTime]:
    """Return the ranks that are often late, provided that one of them is so more often than it waits."""
    least_s = {own.rank: max(_SUSPECT_S, _SUSPECT_SHARE * times.usual_s(own)) for own in times.ranks}
    if not any(own.excess_s >= least_s[own.rank] for own in times.ranks):
        return []
    return [own for own in times.ranks if own.late.recurring().seconds >= least_s[own.rank]]


def _profile(pid: int, counters: CounterFile, now: float) -> Profile:
    return Profile(pid, counters.thread_with("steps") or pid, now)
