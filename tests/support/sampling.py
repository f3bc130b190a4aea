"""Samples a real job until it has settled, with no watchdog and so no timer."""

from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.collect.collector import Collector
from hangdoctor.model.snapshot import Watch
from tests.support.jobs import until


def sampled_until(probed, condition):
    """Return the graph of the first sample that has an earlier one to compare with, and meets a condition."""
    collector = Collector(lambda: [probed.job.pid], probed.channel, [], str(probed.jobs.folder))
    collector.sample()

    def look():
        assert probed.job.poll() is None, probed.job.err
        graph = WaitGraph(replace(collector.sample(), watch=Watch("hang")))
        return condition(graph) and graph

    return until(look)


def all_asleep(graph):
    threads = [node.thread for node in graph.index.live if node.thread.tid]
    return all(thread.frames and thread.syscall and stood_still(thread) for thread in threads)


def stood_still(thread):
    """A count and a new line can show one sample after the thread's last wake-up."""
    did = thread.activity
    return bool(did) and not (did.moved or did.wakeups or did.counted.items or did.transferred or did.new_lines)


def settled(probed):
    """Return the graph of a job that has called ready(), once none of its threads moves."""
    probed.jobs.ready()
    return sampled_until(probed, all_asleep)
