"""Real torchrun nodes, each with its own network namespace and host name, and one shared report folder."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from hangdoctor.status.query import find_jobs
from tests.support.jobs import HANGDOCTOR, until

PROGRAM = Path(__file__).with_name("ddp_job.py")
STALL_S = 3
PATIENCE_S = 240


class Cluster:
    """Two machines on one cable."""

    def __init__(self, jobs):
        self.jobs = jobs
        hold = "hostname $0 && ip link set lo up && touch $0.$$.pid && exec sleep 3600"
        jobs.start("unshare", "--user", "--map-root-user", "--net", "--uts", "sh", "-c", hold, "alpha")
        self.hosts = jobs.ready("alpha")
        jobs.start(*self.inside(0), "unshare", "--net", "--uts", "sh", "-c", hold, "beta")
        self.hosts += jobs.ready("beta")
        self.ip(0, f"link add wire type veth peer name wire netns {self.hosts[1]}")
        for node in (0, 1):
            self.ip(node, f"addr add 10.77.0.{node + 1}/24 dev wire")
            self.ip(node, "link set wire up")

    def inside(self, node):
        return ["nsenter", "--target", str(self.hosts[node]), "--user", "--preserve-credentials", "--net", "--uts"]

    def ip(self, node, command):
        subprocess.run([*self.inside(node), "ip", *command.split()], check=True)

    def launch(self, fault, ranks_each=1):
        """Start both nodes, and return their supervisors once every rank has made two steps."""
        shutil.copy(PROGRAM, self.jobs.folder)
        watch = (
            "run",
            "--on-hang",
            "kill",
            "--stall-timeout",
            STALL_S,
            "--busy-timeout",
            200,
            "--report-dir",
            "reports",
        )
        torchrun = (sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, "--nproc-per-node", ranks_each)
        torchrun += ("--master-addr", "10.77.0.1", "--node-rank")
        nodes = [
            self.jobs.start(
                *(*self.inside(node), *HANGDOCTOR, *watch, "--", *torchrun, node, PROGRAM.name, fault),
                env={"GLOO_SOCKET_IFNAME": "wire"},
            )
            for node in (0, 1)
        ]
        until(lambda: len(list(self.jobs.folder.glob("ready.*"))) == 2 * ranks_each or ended(nodes), PATIENCE_S)
        return nodes

    def merged(self, *options):
        report = self.jobs.hangdoctor("report", "reports", *options)
        report.finish()
        return report.out


def ended(nodes):
    return any(node.poll() is not None for node in nodes)


@pytest.fixture
def cluster(jobs):
    probe = "unshare --user --map-root-user --net --uts ip link add one type veth peer name two"
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))) or subprocess.run(probe.split()).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    return Cluster(jobs)


def test_worker_blocked_on_the_second_node_is_blamed_by_every_report(cluster, jobs):
    nodes = cluster.launch("blocked", ranks_each=2)

    assert [node.finish(PATIENCE_S) for node in nodes] == [124, 124], nodes[0].err + nodes[1].err
    text = cluster.merged()
    for report in (json.loads(cluster.merged("--format", "json")), jobs.report()):
        cause = report["findings"][0]
        assert cause["rule"] == "blocked-io", text
        assert "the blocked line" in cause["locations"][0]["source"]
    assert len(text.splitlines()) <= 30
    assert "ranks 0-2" in text and "on beta" in text
    assert "blocked-io" in nodes[0].err, "the node that only waited has the whole verdict in its own log"


def test_slow_rank_is_left_alone_on_both_nodes(cluster, jobs):
    nodes = cluster.launch("slow", ranks_each=2)

    def first_node_is_overdue():
        notes = [
            json.loads(note.read_text())
            for note in jobs.folder.glob("reports/.machines/*/*-alpha-*")
            if note.name[0] != "."
        ]
        return any(note.get("standing") == 2 for note in notes)

    until(lambda: first_node_is_overdue() or ended(nodes))

    def states():
        return {(job.host, job.ranks): job.state for job in find_jobs(report_dir=jobs.folder / "reports")}

    until(lambda: states().keys() == {("alpha", (0, 1)), ("beta", (2, 3))} and states()["alpha", (0, 1)] == "idle")
    # Alone, the first node would have given its verdict by now. Nothing marks the moment at which it does not.
    time.sleep(2 * STALL_S)
    jobs.touch("done")

    assert [node.finish(PATIENCE_S) for node in nodes] == [0, 0], nodes[0].err + nodes[1].err
    assert all("is stuck" not in node.err for node in nodes)
    assert jobs.report()["verdict"] == json.loads(cluster.merged("--format", "json"))["verdict"] == "ok"


def test_node_that_is_cut_off_is_a_network_fault_and_no_ranks(cluster, jobs):
    nodes = cluster.launch("slow")
    until(lambda: "evaluating" in nodes[1].out)

    cluster.ip(1, "link set wire down")
    jobs.touch("done")

    assert [node.finish(PATIENCE_S) for node in nodes] == [124, 124], nodes[0].err + nodes[1].err
    cause = json.loads(cluster.merged("--format", "json"))["findings"][0]
    assert cause["rule"] == "blocked-io", cluster.merged()
    assert "every rank has entered" in cause["summary"]


def test_node_that_is_killed_is_named(cluster, jobs):
    nodes = cluster.launch("slow")
    # The black box is rewritten every few seconds, and names the machine before it knows its ranks.
    until(lambda: any('"ranks"' in box.read_text() for box in jobs.folder.glob("reports/*-beta-*/blackbox.json")))

    supervisor = psutil.Process(nodes[1].pid)
    for process in (supervisor, *supervisor.children(recursive=True)):
        process.kill()

    assert nodes[0].finish(PATIENCE_S) != 0
    text = cluster.merged()
    assert "beta (rank 1) stopped reporting" in text
    assert "collective-mismatch" not in text
