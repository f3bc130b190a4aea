"""A team's entry about its own library, as the manual shows it."""

import re
import shutil

import pytest

from tests.support.jobs import REPOSITORY
from tests.support.packages import install

ENTRY = re.search(
    r"```toml\n(\[tool.hangdoctor.libraries.*?)```", (REPOSITORY / "docs/libraries.md").read_text(), re.S
)[1]
BLOBSTORE = {
    "blobstore/__init__.py": """
        import threading
        from blobstore import heartbeat, leases
        open("imported-by", "a").write(__import__("sys").argv[0] + "\\n")
        def open_blob(key):
            return leases.take()
        threading.Thread(target=heartbeat.run, daemon=True).start()
    """,
    "blobstore/leases.py": """
        import time
        free = [1, 2]
        def take():
            while not free:
                time.sleep(0.1)
            return free.pop()
    """,
    "blobstore/heartbeat.py": """
        import time
        def run():
            for _ in range(1000):
                time.sleep(500)
    """,
}
TRAIN = """
    import blobstore
    for key in "abc":
        blob = blobstore.open_blob(key)
"""
METADATA = {
    "blobstore-1.dist-info/METADATA": "Name: blobstore\nVersion: 1\n",
    "blobstore-1.dist-info/entry_points.txt": "[hangdoctor.libraries]\nblobstore = blobstore:hangdoctor.toml\n",
}
IN_PACKAGE = re.sub(r"tool\.hangdoctor\.libraries\.blobstore\.?", "", ENTRY).replace("[]\n", "")


def hang(jobs, env, busy_s="2h"):
    run = jobs.supervise(TRAIN, "--stall-timeout", "1", "--busy-timeout", busy_s, "--on-hang", "kill", env=env)
    assert run.finish() == 124, run.err
    return jobs.report()


def assert_entry_was_used(report):
    (finding,) = report["findings"]
    assert (finding["rule"], finding["locations"][0]["source"]) == ("pool-exhausted", "blob = blobstore.open_blob(key)")
    assert "a free lease" in finding["summary"]
    assert finding["fixes"][0]["code"] == "with blobstore.open_blob(key) as blob:"
    assert [stack["idle"] for stack in report["stacks"] if stack["part"] == "bystander"] == [True]


@pytest.mark.parametrize("is_installed", [True, False], ids=["installed", "in the repository"])
def test_an_entry_in_the_settings_names_the_wait_and_stays_with_the_saved_run(jobs, is_installed):
    env = install(jobs, BLOBSTORE)
    if not is_installed:
        shutil.move(f"{env['PYTHONPATH']}/blobstore", jobs.folder)
    (jobs.folder / "pyproject.toml").write_text(ENTRY)

    assert_entry_was_used(hang(jobs, env))

    (jobs.folder / "pyproject.toml").unlink()
    again = jobs.hangdoctor("report", "reports")
    again.finish()
    assert "with blobstore.open_blob(key) as blob:" in again.out


def test_an_entry_point_is_found_in_the_jobs_environment_and_is_not_imported(jobs):
    env = install(jobs, BLOBSTORE | METADATA | {"blobstore/hangdoctor.toml": IN_PACKAGE})
    program = f"sys.path.append({env['PYTHONPATH']!r})\n    " + TRAIN.strip()

    run = jobs.supervise("\n    " + program, "--stall-timeout", "1", "--busy-timeout", "2h", "--on-hang", "kill")

    assert run.finish() == 124, run.err
    assert_entry_was_used(jobs.report())
    assert (jobs.folder / "imported-by").read_text() == "train.py\n"


def test_a_bad_entry_point_is_told_of_and_the_hang_is_still_reported(jobs):
    env = install(jobs, BLOBSTORE | METADATA | {"blobstore/hangdoctor.toml": IN_PACKAGE.replace('"slot"', '"slots"')})

    report = hang(jobs, env, busy_s="2")

    assert any("blobstore.waits[0].on is 'slots'; did you mean 'slot'?" in gap for gap in report["gaps"])
