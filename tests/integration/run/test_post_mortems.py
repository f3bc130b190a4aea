"""A black box leads with a thread's recorded exception, whatever the job was doing when it was killed."""

import json
import os
import signal

import pytest

from tests.support.jobs import until

JOB = """
    import hangdoctor, queue
    rows, state = queue.Queue(), dict()
    def produce():
        rows.put(1)
        state["next"] = {}["missing"]
    while not os.path.exists("done"):
        hangdoctor.progress(); time.sleep(0.01)
    threading.Thread(target=produce, name="producer", daemon=True).start()
    rows.get()
"""


@pytest.mark.parametrize(
    "wait",
    [
        "rows.get(timeout=500)",
        "while 'next' not in state: print('waiting', flush=True); time.sleep(0.2)",
        "time.sleep(500)",
    ],
    ids=["timed wait", "prints", "sleeps"],
)
def test_the_dead_thread_leads(jobs, wait):
    run = jobs.supervise(f"{JOB}    {wait}")
    until(lambda: any(b'"mark"' in box.read_bytes() for box in jobs.folder.glob("reports/*/blackbox.json")))
    jobs.touch()
    until(lambda: any(b"KeyError" in box.read_bytes() for box in jobs.folder.glob("reports/*/blackbox.json")))
    os.killpg(run.pid, signal.SIGKILL)
    run.finish()

    report = jobs.hangdoctor("report", "reports", "--format", "json")

    report.finish()
    finding = json.loads(report.out)["findings"][0]
    assert (finding["rule"], finding["evidence"]) == ("zombie-worker", ["KeyError: 'missing'"])
    assert 'thread "producer" died of KeyError' in finding["summary"]
    assert "produce" in [place["function"] for place in finding["locations"][:2]]
