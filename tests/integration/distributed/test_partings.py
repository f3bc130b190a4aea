"""Real gloo ranks that part for some reason: the report gives that reason, the line to change and a fix for it."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

PATIENCE_S = 300
MISMATCH, ERROR, SIGNAL = "collective-mismatch", "uncaught-error", "signal-never-sent"
AGREE = "agree on the condition"

# By case: the rule, one of the first three lines, some of the report's words, and some of the first fix's.
PLAIN = {
    "error_before_finally": (ERROR, "[1, 2][rank * turn]", "IndexError: list index", "what causes the IndexError"),
    "error_in_a_with_block": (ERROR, "4 // (1 - rank)", "ZeroDivisionError", "what causes"),
    "error_before_an_exit_handler": (ERROR, 'int("4x"', "invalid literal", "what causes"),
    "error_that_is_handled": (MISMATCH, '{0: "a", 1: "b"}', "while handling KeyError", AGREE),
    "lock_in_a_handler": ("lock-cycle", "with cache:", "cache", ""),
    "stop_flag": (MISMATCH, "stop = rank * turn", "`stop` is True on rank 1, and False on rank 0", AGREE),
    "early_break": (MISMATCH, "if rank * rows.item() > 2", "after 4 batches, though its loader had more", AGREE),
    "uneven_without_ddp": (MISMATCH, "DataLoader(torch.ones(5", "loader of rank 1 ran out after 4", "same number"),
    "skipped_batch": (MISMATCH, "rows.item() == 3", "one was probably skipped", "never skip backward()"),
    "unused_parameters": (MISMATCH, "self.audio(rows)", "`audio.weight`, `audio.bias` got no", "find_unused"),
    "skipped_sharded_module": (MISMATCH, "if has_audio:", "rank 1 skipped the sharded module `audio`", "dummy"),
    "both_arms": (MISMATCH, "if overflow:", "`overflow` is True on rank 1, and False on rank 0", AGREE),
    "branch_on_a_local_value": (MISMATCH, "if rank * turn > 2", "Only rank 1 got past", AGREE),
    "early_return": (MISMATCH, "if dist.get_rank() != 0", "Only rank 0 got past", "on every rank"),
    "extra_call_that_fits": (MISMATCH, "if turn * rank == 2", "They parted at #3", AGREE),
    "checkpoint_on_one_rank": (MISMATCH, "dcp.save(", "Only rank 0", "run `dcp.save()` on every rank"),
    "dtensor_on_one_rank": (MISMATCH, "full_tensor()", "Only rank 0", "run `weight.full_tensor()` on every rank"),
    "second_thread": (MISMATCH, "gathering.start()", "a background thread of rank 0", "a group of its own"),
    "both_send": (MISMATCH, "dist.send(", "calls send() first", "recv() first, then send()"),
    "receive_under_a_test": (MISMATCH, "if on_result is not None", "None on rank 0", "on both ranks"),
    "groups_in_two_orders": (MISMATCH, "groups[rank]", "of group rows (ranks 0-1)", "in the same order"),
    "misspelled_key": (SIGNAL, "store.set(", "the store's key `seed/008/***`", "spell the key alike"),
    "sent_by_value": (MISMATCH, "dist.barrier() if rank else", "rank 1 waits in barrier", "same collectives"),
    "unanswered_call": (SIGNAL, "answer.wait()", "rank 0 (pid", "equally often"),
    "blocked_call": ("blocked-io", 'open("rows.fifo")', "an RPC thread of rank 0", "other end"),
}
UNDER_FRAMEWORKS = {
    "uneven": (MISMATCH, "DataLoader(Stream()", "loader of rank 1 ran out after 4", "same number"),
    "stop": (MISMATCH, "should_stop = True", "`should_stop` is set on rank 1 and not on rank 0", AGREE),
    "log": (MISMATCH, 'self.log("norm"', "Only rank 0 logged `norm`", "on every rank"),
    "decorated": (MISMATCH, "save_checkpoint(", "`keep` is decorated to run on rank 0 only", "take the decorator off"),
    "read": (MISMATCH, 'self.log("loss"', "is for `loss`", "callback_metrics"),
    "control": (MISMATCH, "should_training_stop = True", "is set on rank 1 and not on rank 0", AGREE),
}


def check(jobs, program, case, expected, *timeouts):
    shutil.copy(Path(__file__).with_name(program), jobs.folder)
    flags = ("--on-hang", "kill", "--report-dir", "reports", *timeouts)
    run = jobs.hangdoctor("run", *flags, "--", sys.executable, program, case)
    assert run.finish(PATIENCE_S) == 124, run.err

    cause, (rule, line, told, fix) = jobs.report()["findings"][0], expected
    assert cause["rule"] == rule, run.err
    assert any(line in place["source"] for place in cause["locations"][:3]), run.err
    assert told in " ".join([cause["summary"], *(step["text"] for step in cause["chain"]), *cause["evidence"]]), run.err
    assert fix in " ".join(cause["fixes"][0].values()), run.err
    return cause


@pytest.mark.parametrize("case", PLAIN)
def test_report_says_why_the_ranks_parted(jobs, case):
    check(jobs, "partings_job.py", case, PLAIN[case], "--stall-timeout", 4, "--busy-timeout", 240)


@pytest.mark.frameworks
@pytest.mark.skipif(not (find_spec("lightning") and find_spec("transformers")), reason="needs the `frameworks` extra")
@pytest.mark.parametrize("case", UNDER_FRAMEWORKS)
def test_under_a_framework_it_is_proven_and_needs_no_timeout(jobs, case):
    cause = check(jobs, "frameworks_job.py", case, UNDER_FRAMEWORKS[case], "--stall-timeout", "1h")

    assert cause["confidence"] == "proven"
