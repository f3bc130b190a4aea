"""Which processes the plugin may end."""

import os
import time

from hangdoctor.integrations.sidecar import descendants


def test_a_process_that_was_given_a_dead_worker_s_pid_is_not_taken_for_it():
    assert descendants.probed({os.getpid(): time.time()}) == [os.getpid()]
    assert descendants.probed({os.getpid(): time.time() - 7 * 86400}) == []
