"""A project in `site-packages` gets the report that it gets in a checkout."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.installs import console_script, install
from tests.support.jobs import PRELUDE, Jobs
from tests.support.probed import PYTHONS, Probed

KILL = ("--report-dir", "reports", "--on-hang", "kill", "--grace", "0.2", "--stall-timeout", "40")
CYCLE = f"""{PRELUDE}
model_lock, stats_lock, both = threading.Lock(), threading.Lock(), threading.Barrier(2, ready)
def report():
    with stats_lock:
        both.wait()
        with model_lock:
            pass
def main():
    threading.Thread(target=report, name="reporter", daemon=True).start()
    with model_lock:
        both.wait()
        with stats_lock:
            pass
if __name__ == "__main__":
    main()
"""
# Its finding needs the probe's records, from the parent and from a spawned child.
STARVED = """
import multiprocessing, queue
def read(batches):
    private = queue.Queue()
    batches.put(1)
    raise ValueError("bad row")
def main():
    context = multiprocessing.get_context("spawn")
    batches = context.Queue()
    context.Process(target=read, args=(batches,), name="reader").start()
    while batches.get() is not None:
        pass
if __name__ == "__main__":
    main()
"""
PROGRAMS = {"cycle": CYCLE, "starved": STARVED}
THIN = "from mine.train import main\nif __name__ == '__main__': main()"


def installed(jobs, code, folder="site-packages", **options):
    """Install the package `mine` outside the job's folder, and return the variables that find it."""
    site = jobs.folder.parent / "env" / folder
    install(site, "mine", code, **options)
    console_script(site.parent, "mine-train", "mine.train")
    return {"PYTHONPATH": str(site)}


def cause(report):
    finding = report["findings"][0]
    lines = [(place["line"], place["source"]) for place in finding["locations"] if "mine/" in place["file"]]
    return finding["rule"], finding["confidence"], lines


def run(jobs, *words, env):
    words = [word.format(env=jobs.folder.parent / "env") for word in words]
    job = jobs.hangdoctor("run", *KILL, *words, env=env)
    assert job.finish() == 124, job.err
    return cause(jobs.report())


@pytest.fixture(scope="module")
def in_checkout(tmp_path_factory):
    causes = {}

    def in_checkout(name):
        if name not in causes:
            with Jobs(tmp_path_factory.mktemp(name)) as jobs:
                causes[name] = run(jobs, "-m", "mine.train", env=installed(jobs, PROGRAMS[name], "src"))
        assert causes[name][1] == "proven" and causes[name][2]
        return causes[name]

    return in_checkout


@pytest.mark.parametrize(
    "name, words",
    [
        ("cycle", ["-m", "mine.train"]),
        ("starved", ["-m", "mine.train"]),
        ("starved", ["--", "{env}/bin/mine-train"]),
        ("cycle", ["{env}/site-packages/mine/train.py"]),
        ("cycle", ["execs.py"]),
        ("starved", ["--user-packages", "mine", "train.py"]),
    ],
    ids=["module", "spawning module", "console script", "path", "exec", "setting"],
)
def test_run_finds_the_same_cause_as_in_a_checkout(jobs, in_checkout, name, words):
    jobs.script(THIN)
    jobs.script("os.execv(sys.executable, [sys.executable, '-m', 'mine.train'])", "execs.py")

    assert run(jobs, *words, env=installed(jobs, PROGRAMS[name])) == in_checkout(name)
    stacks = jobs.report()["stacks"]
    assert not any(f["user"] and "mine-train" in f["location"]["file"] for stack in stacks for f in stack["frames"])


def test_a_thin_script_in_the_projects_folder_needs_no_setting_and_its_saved_run_stands_alone(jobs, in_checkout):
    env = installed(jobs, STARVED, url=jobs.folder.as_uri())

    assert run(jobs, jobs.script(THIN), env=env) == in_checkout("starved")
    Path(env["PYTHONPATH"]).rename(jobs.folder.parent / "gone")
    again = jobs.hangdoctor("report", "reports", "--format", "json")
    assert (again.finish(), cause(json.loads(again.out))) == (1, in_checkout("starved"))


@pytest.mark.parametrize("words", [["-m", "mine.train"], ["--no-python", "{env}/bin/mine-train"]], ids=["-m", "script"])
def test_behind_torchrun(jobs, in_checkout, words):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]

    rule, _, lines = run(jobs, "--", *torchrun, *words, env=installed(jobs, CYCLE))

    assert (rule, lines) == in_checkout("cycle")[::2]


@pytest.mark.parametrize("words, flags", [(["-m", "mine.train"], []), (["train.py"], ["--user-packages", "mine"])])
def test_attach(jobs, in_checkout, words, flags):
    jobs.script(THIN)
    job = jobs.start(sys.executable, *words, env=installed(jobs, CYCLE))
    jobs.ready()

    attach = jobs.hangdoctor("attach", job.pid, "--format", "json", "--for", "40", *flags)

    assert (attach.finish(), cause(json.loads(attach.out))) == (1, in_checkout("cycle"))


def test_watch_reads_the_settings_file(jobs, in_checkout):
    (jobs.folder / "pyproject.toml").write_text('[tool.hangdoctor]\nuser-packages = ["mine"]\nreport-dir = "reports"')
    code = "import hangdoctor, mine.train\nwith hangdoctor.watch(on_hang='kill'): mine.train.main()"

    jobs.python(code, env=installed(jobs, CYCLE)).finish()

    assert cause(jobs.report()) == in_checkout("cycle")


def test_the_pytest_plugin_reads_the_variable(jobs):
    env = installed(jobs, CYCLE) | {"HANGDOCTOR_USER_PACKAGES": "mine"}
    test = jobs.script("import mine.train\ndef test_it(): mine.train.main()", "test_it.py")

    session = jobs.start(sys.executable, "-m", "pytest", "--hangdoctor-stall-timeout=3", test, env=env)

    assert session.finish() == 1
    assert f"lock-cycle at {env['PYTHONPATH']}/mine/train.py:" in session.out


def test_a_job_that_crashes_at_once_has_the_users_line(jobs):
    code = "import multiprocessing as mp\nmp.get_context('spawn').Process(target=lambda: 0).start()"

    job = jobs.hangdoctor("run", *KILL, "--", "sh", "-c", f"{sys.executable} -m mine.train", env=installed(jobs, code))

    assert job.finish() == 1
    rule, _, lines = cause(jobs.report())
    assert (rule, lines[0][0]) == ("unpicklable", 2)


def test_data_loading_advice_has_the_users_line(jobs):
    scenario = Path(__file__).parents[2] / "scenarios/worker-state-lost/wrong.py"

    job = jobs.hangdoctor("run", *KILL, "-m", "mine.train", env=installed(jobs, scenario.read_text()))

    assert job.finish() == 0
    rule, _, lines = cause(jobs.report())
    assert rule == "worker-state-lost" and "self.epoch += 1" in lines[0][1]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_probe_records_what_the_package_makes_and_not_what_a_library_does(jobs, python):
    # Each queue is kept, since a later one at the same address replaces its record.
    probed, env = Probed(jobs), installed(jobs, "import other.train, queue\nkept = queue.Queue()")
    site = Path(env["PYTHONPATH"])
    install(site, "other", "import queue\nkept = queue.Queue()")
    # This runs before `-m` has put the module's path into sys.argv.
    (site / "mine/__init__.py").write_text("import queue\nkept = queue.Queue()")

    job = jobs.start(python, "-um", "mine.train", "--lr", "1", env=probed.channel.environment(env))

    assert job.finish() == 0, job.err
    made = [creation.frames[0].file for creation in probed.channel.histories()[job.pid].creations]
    assert sorted(made) == [f"{site}/mine/__init__.py", f"{site}/mine/train.py"]
