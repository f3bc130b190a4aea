"""A job that waits on a connection to another process of this machine."""

import subprocess
import sys

import pytest

from tests.support.jobs import alive
from tests.support.packages import Watched

SERVER = """
    import socket
    guard = threading.Lock()
    server = socket.create_server(("127.0.0.1", 0))
    with open("port", "w") as file:
        file.write(str(server.getsockname()[1]))
    ready("server")
    {accept}
    {then}
"""
CLIENT = """
    import socket
    connection = socket.create_connection(("127.0.0.1", int(open("port").read())))
    ready()
    connection.recv(1)
"""
ACCEPT = "connection = server.accept()[0]"


def serve(jobs, then, accept=ACCEPT):
    server = jobs.start(
        sys.executable, jobs.script(SERVER.format(accept=accept, then=then), "server.py"), stdout=subprocess.PIPE
    )
    jobs.ready("server")
    return server


@pytest.mark.parametrize(
    ("then", "state"),
    [
        ("while True: sum(range(9999))", "busy"),
        ("time.sleep(300)", "busy"),
        # That is progress for a job, and for a server may be another client's.
        ("while True: open('part', 'ab').write(bytes(9999)); time.sleep(0.01); sum(range(999_999))", "busy"),
        ("connection.recv(1)", "idle"),
        # A job that cannot write its output is held for good.
        ("print('a' * 999_999)", "busy"),
    ],
)
def test_the_job_is_busy_for_as_long_as_its_peer_works(jobs, then, state):
    server = serve(jobs, then)
    watched = Watched(jobs, CLIENT)

    def has_measured_peer(sample):
        peers = [process for process in sample.snapshot.processes if process.outside]
        return [p.pid for p in peers] == [server.pid] and peers[0].threads[0].activity and sample.state == state

    assert watched.until(has_measured_peer)
    assert {watched.sample().state for _ in range(3)} == {state}


@pytest.mark.parametrize("accept", [ACCEPT, "pass"], ids=["accepted", "still queued"])
def test_a_stuck_peer_is_the_cause_and_is_not_ended_with_the_job(jobs, accept):
    server = serve(jobs, "with guard:\n        with guard: pass", accept)

    run = jobs.supervise(CLIENT, "--stall-timeout", "1", "--on-hang", "kill")

    assert run.finish() == 124
    (finding,) = jobs.report()["findings"]
    assert (finding["rule"], finding["locations"][0]["file"]) == ("lock-cycle", "server.py")
    assert finding["confidence"] == "likely"
    assert f"the outside process {server.pid}" in " ".join(step["text"] for step in finding["chain"])
    assert alive(server.pid)
