import subprocess
import sys

import pytest

from hangdoctor.libraries.commands import Program, has_time_limit, program_of


@pytest.mark.parametrize(
    "command, program",
    [
        ("python -m mine.train -m other", Program("mine")),
        ("/env/bin/python3.12 -u -X dev -W ignore -mmine", Program("mine")),
        ("python -Wmodule -um mine", Program("mine")),
        ("python --check-hash-based-pycs never train.py -m other", Program(script="train.py")),
        (r"C:\Py\python.exe src\train.py", Program(script="src/train.py")),
        ("python -m cProfile -o out -m mine.train", Program("mine")),
        ("python /env/bin/coverage run train.py -m other", Program(script="train.py")),
        ("python -m pytest -m slow", Program("pytest")),
        ("python -c pass -m other", Program()),
        ("python - -m other", Program()),
        ("python -m", Program()),
        ("git commit -m words", Program()),
        ("", Program()),
    ],
)
def test_what_a_command_runs(command, program):
    assert program_of(command.split()) == program


def test_a_watched_process_does_not_load_the_registry():
    code = "import sys, hangdoctor.integrations.sidecar.descendants; sys.exit('msgspec' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("command", "is_bounded"),
    [
        ("curl -s http://store/timeout.tar", False),
        ("curl -sm 8 http://store/a", True),
        ("curl --max-time 8 http://store/a", True),
        ("wget --read-timeout=5 http://store/a", True),
        ("timeout 60 aws s3 cp a b", True),
    ],
)
def test_a_programs_time_limit_is_seen_in_its_command(command, is_bounded):
    assert has_time_limit(command.split()) is is_bounded
