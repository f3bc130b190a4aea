"""Starts stuck.py with these arguments, and times py-spy on each process in turn and hangdoctor on all of them."""

import os
import subprocess
import sys
import time
from pathlib import Path

from msgspec.structs import replace

from hangdoctor.collect.collector import process_tree
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.stacks import pyspy
from hangdoctor.model.snapshot import Watch
from hangdoctor.monitor.sampler import Sampler
from hangdoctor.report.diagnosis import diagnose


def timed(action):
    began, cpu_s = time.monotonic(), sum(os.times()[:4])
    action()
    print(time.monotonic() - began, sum(os.times()[:4]) - cpu_s)


def dump_each():
    for member in members:
        subprocess.run([pyspy.executable(), "dump", "--pid", str(member.pid)], check=True, capture_output=True)


def examine():
    snapshot = Sampler(lambda: [job.pid], channel, command, ".").examine(Watch(), prompts_are_held=True).snapshot
    report = diagnose(replace(snapshot, watch=Watch("hang", "idle")))
    assert [finding.rule for finding in report.findings] == ["fork-in-thread"], report.headline
    assert all(process.threads[0].frames for process in snapshot.processes), snapshot.gaps


channel, command = Channel.create(), [sys.executable, str(Path(__file__).with_name("stuck.py")), *sys.argv[1:]]
job = subprocess.Popen(command, env=channel.environment(os.environ), stdout=subprocess.PIPE)
try:
    job.stdout.readline()
    members = process_tree([job.pid])
    timed(dump_each)
    timed(examine)
finally:
    for member in process_tree([job.pid]):
        member.kill()
    channel.close()
