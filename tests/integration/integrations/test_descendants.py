"""Which processes the plugin may end."""

import os
import time

from hangdoctor.integrations.sidecar import descendants
from hangdoctor.probe import protocol


def test_a_process_that_was_given_a_dead_worker_s_pid_is_not_taken_for_it(tmp_path):
    counters = tmp_path / f"{os.getpid()}-1{protocol.COUNTERS_SUFFIX}"
    counters.touch()
    assert descendants.probed(tmp_path) == [os.getpid()]

    long_ago = time.time() - 7 * 86400
    os.utime(counters, (long_ago, long_ago))

    assert descendants.probed(tmp_path) == []
