"""What is read from a probe's log is fit to be saved."""

from hangdoctor.collect.probe_reader.event_log import ProbeLog
from hangdoctor.model.history import Fork
from tests.support.probed import entry


def test_a_secret_in_a_thread_s_name_is_masked():
    thread = {"ident": 1, "name": "fetch https://me:s3cr3tvalue@example.org/a"}

    fork = ProbeLog(entry("fork", "", {"at": 1.0, "left_behind": [thread]})).one("fork", Fork)

    assert fork.left_behind[0].name == "fetch https://me:***@example.org/a"
