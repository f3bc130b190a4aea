"""Real gloo ranks, one of which the others wait for."""

import sys

from tests.support.jobs import until

# The ranks go on until the test has seen the advice, however slow the machine is.
LOPSIDED = """
import torch, torch.distributed as dist, torch.multiprocessing as mp

def train(rank):
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=3)
    done = torch.zeros(1)
    while not done:
        if rank == 2:
            time.sleep(0.3)
        time.sleep(0.15)
        done.fill_(os.path.exists("done"))
        # The small one tends to end first, which leaves the large one looking open in every rank.
        for work in [dist.all_reduce(tensor, async_op=True) for tensor in (torch.zeros(200_000), done)]:
            work.wait()

mp.start_processes(train, nprocs=3, start_method="fork")
"""


def test_advice_comes_once_during_the_run_with_stacks_that_the_ranks_hand_over(jobs):
    impatient = "import hangdoctor.cli, hangdoctor.monitor.measurements as it"
    impatient += "; it._FIRST_ADVICE_S = it._ADVICE_EVERY_S = 0; hangdoctor.cli.main()"
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1, "HANGDOCTOR_PY_SPY": "false"}
    run = jobs.start(
        sys.executable, "-c", impatient, "run", "--report-dir", "reports", jobs.script(LOPSIDED), env=variables
    )

    until(lambda: "slow-rank (advice)" in run.err, 180)
    jobs.touch()

    assert run.finish() == 0
    assert run.err.count("advice (the job is still running)") == 1
    assert "ranks 0-1 kept waiting for rank 2," in " ".join(run.err.split())
