import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

from hangdoctor.cli import app, run
from hangdoctor.cli.invocation import read_plain_run
from hangdoctor.run.command import meant_python
from hangdoctor.settings import PARSERS
from tests.support.jobs import REPOSITORY

OLD_TYPER = REPOSITORY / "build/old-typer"


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["run", "missing\n.py"], 127, r"missing\n.py"),
        (["run", "--", "no-such-program"], 127, "no-such-program"),
        (["run", "--python", "no-such-python", "-m", "this"], 127, "no-such-python"),
        (["run", "--", "/"], 126, "permission"),
        (["run"], 125, "hangdoctor run train.py"),
        (["run", "--stal-timeout", "1", "true"], 125, "--stall-timeout"),
        (["run", "--grace"], 125, "--grace"),
        (["run", "--max-time=soon", "true"], 125, "--max-time: 'soon' is not a duration"),
        (["train.py"], 125, "hangdoctor run train.py"),
    ],
)
def test_bad_input_gets_one_line(jobs, arguments, status, words):
    refused = jobs.hangdoctor(*arguments)
    assert (refused.finish(), refused.out, refused.err.count("\n")) == (status, "", 1)
    assert words in refused.err


@pytest.mark.parametrize(
    "line",
    [
        "train.py --ci -- x",
        "-m package.train -m x",
        "--ci --all --grace=3 --grace 4 -- tool.py --help",
        "--notify --ci train.py",
        " ".join(f"--{key} 1" for key in PARSERS if key not in ("ci", "all")) + " train.py",
    ],
)
def test_the_quick_reader_agrees_with_typer(line, monkeypatch):
    read = []
    monkeypatch.setattr(run, "start", read.append)
    monkeypatch.setattr(sys, "argv", ["hangdoctor", "run", *line.split()])
    assert app.dispatch(sys.argv[1:]) == 0
    given = {key: value for key, value in read[0].flags.items() if value is not None}
    assert read_plain_run(line.split()) == read[0]._replace(flags=given)


def test_every_setting_has_a_flag_and_a_row_in_the_manual():
    flags = {flag for option in typer.main.get_command(app.build_app()).commands["run"].params for flag in option.opts}
    manual = (REPOSITORY / "docs/getting-started.md").read_text()
    assert [key for key in PARSERS if f"--{key}" not in flags or f"| `{key}` |" not in manual] == []


def test_the_job_starts_before_any_dependency_is_loaded(jobs):
    program = """
        from hangdoctor.cli import main
        heavy = {"jinja2", "msgspec", "psutil", "rich", "typer"}
        sys.addaudithook(lambda event, _: event == "os.fork" and print(heavy & set(sys.modules), flush=True))
        main()
    """
    started = jobs.python(program, "run", "--stall-timeout", "5", "--", "true")
    assert (started.finish(), started.out) == (0, "set()\n")


def test_version_and_help(capsys):
    assert app.dispatch(["--version"]) == 0
    assert capsys.readouterr().out == f"hangdoctor {version('hangdoctor')}\n"
    assert app.dispatch(["run", "--help"]) == 0
    assert "    hangdoctor run train.py --lr 3e-4\n" in capsys.readouterr().out


def test_the_shell_completes_options(jobs):
    asked = {"_HANGDOCTOR_COMPLETE": "complete_bash", "COMP_WORDS": "hangdoctor run --on-hang k", "COMP_CWORD": 3}
    completion = jobs.hangdoctor(env=asked)
    assert (completion.finish(), completion.out.split()) == (0, ["kill"])


@pytest.mark.skipif(not OLD_TYPER.is_dir(), reason="no typer 0.9.4 in build/old-typer")
@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ("--version", 0, "hangdoctor 0."),
        ("report --help", 0, "--format [text|json|markdown|html]"),
        ("report --all --format markdown job.log", 0, "### hangdoctor"),
        ("attach --for 0 1", 125, "--for 0 is not a duration"),
    ],
)
def test_the_oldest_typer_works_with_the_newest_click(jobs, arguments, status, words):
    (jobs.folder / "job.log").write_text("epoch 1\n")

    command = jobs.hangdoctor(*arguments.split(), env={"PYTHONPATH": str(OLD_TYPER)})

    assert command.finish() == status, command.err
    assert words in command.out + command.err


def test_a_script_runs_under_the_interpreter_that_the_user_means(tmp_path, monkeypatch):
    theirs = tmp_path / "python3"
    theirs.touch(0o700)
    monkeypatch.setattr(sys, "argv", ["bin/hangdoctor"])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert meant_python() == sys.executable, "called by its path, beside torch"

    with monkeypatch.context() as apart:
        apart.setattr(sys, "path", [])
        assert meant_python() == str(theirs), "installed apart from torch"
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}")
    assert meant_python() == str(theirs), "another environment comes first"
    monkeypatch.setattr(sys, "argv", ["hangdoctor/__main__.py"])
    assert meant_python() == sys.executable, "python -m hangdoctor"
