import subprocess
import sys

import pytest

from hangdoctor.libraries.commands import Program, program_of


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
