"""A watchdog on a fake clock and a scripted job."""

from hangdoctor.analyze.group_timeouts import TimedWait
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Counters, Snapshot
from hangdoctor.monitor.events import Hang, NoticeDue, Recovered
from hangdoctor.monitor.sampler import JudgedSample
from hangdoctor.monitor.schedule import TICK_S
from hangdoctor.monitor.timeouts import Limits
from hangdoctor.monitor.watchdog import Watchdog

PID = 100


class ScriptedJob:
    """Stands in for the clock, the probe's channel and the sampler."""

    def __init__(self, limits=None):
        self.now, self.cpu, self.samples = 0.0, 0.0, 0
        self.state, self.counters, self.open_phases = "idle", {}, []
        self.events, self.advanced = [], False
        # The time of each notice, and that at which it said that the report was due.
        self.notices = []
        self.place, self.awaits_peer, self.waits_outside = "train.py:10", False, False
        # When a collective with NCCL's default timeout began.
        self.collective_at = None
        self.watchdog = Watchdog(lambda: [PID], self, lambda: self, limits or Limits(), lambda: self.now)

    def recent_counters(self):
        return {PID: dict(self.counters)}

    def phases(self):
        return self.open_phases

    def cpu_seconds(self):
        return self.cpu

    def forget(self):
        pass

    def look_closer(self, snapshot):
        return snapshot

    def examine(self, watch, *, prompts_are_held):
        # A sample covers all that happened since the one before.
        state = "progressing" if self.advanced and self.state == "idle" else self.state
        self.samples, self.advanced = self.samples + 1, False
        waits = () if self.collective_at is None else (TimedWait("key", 600, self.now - self.collective_at),)
        sign = "new line" if state == "progressing" else ""
        return JudgedSample(
            Snapshot(FORMAT, "run"),
            state,
            sign,
            self.waits_outside,
            timed_waits=waits,
            awaits_peer=self.awaits_peer,
            place=self.place,
        )

    def spend(self, seconds, state, training=()):
        self.state = state
        for _ in range(int(seconds / TICK_S)):
            self.now += TICK_S
            self.cpu += TICK_S if state in ("busy", "progressing") else 0
            self.advanced |= state == "progressing" and not training
            for tid in training:
                self.counters[tid] = Counters(batches=self.counters.get(tid, Counters()).batches + 1)
            for event in self.watchdog.tick():
                if isinstance(event, Hang | Recovered):
                    self.events.append((type(event), self.now))
                elif isinstance(event, NoticeDue):
                    self.notices.append((self.now, event.report_in_s and self.now + event.report_in_s))

    def train(self, seconds, threads=(PID,), state="progressing"):
        self.spend(seconds, state, threads)
