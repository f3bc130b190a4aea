"""An installed project's frames in pasted text."""

import io

import pytest

from hangdoctor.ingest import read_text

SITE = "/env/lib/python3.12/site-packages"
MODULE = f"""\
  File "<frozen runpy>", line 198, in _run_module_as_main
  File "<frozen runpy>", line 88, in _run_code
  File "{SITE}/mine/__main__.py", line 9, in <module>
    main()
"""
SCRIPT = '  File "/env/bin/mine-train", line 8, in <module>\n    sys.exit(main())\n'
THIN = '  File "/work/train.py", line 2, in <module>\n    mine.main()\n'


def traceback(outer, package="mine"):
    return f"""\
Traceback (most recent call last):
{outer}  File "{SITE}/{package}/train.py", line 5, in main
    other.wait()
  File "{SITE}/other/waiting.py", line 3, in wait
    lock.acquire()
KeyboardInterrupt
"""


def users_files(text, *named):
    snapshot = read_text(io.BytesIO(text.encode()), "log", named)
    frames = (frame for process in snapshot.processes for thread in process.threads for frame in thread.frames)
    return [frame.file.removeprefix(f"{SITE}/") for frame in frames if frame.user]


def test_a_traceback_shows_the_package_that_was_run():
    assert users_files(traceback(MODULE)) == ["mine/train.py", "mine/__main__.py"]
    assert users_files(traceback(SCRIPT)) == ["mine/train.py"]


def test_a_known_tool_is_not_the_users():
    assert users_files(traceback(MODULE.replace("mine", "pytest"), "pytest")) == []


def test_behind_a_script_it_takes_the_setting():
    assert users_files(traceback(THIN)) == ["/work/train.py"]
    assert users_files(traceback(THIN), "mine") == ["mine/train.py", "/work/train.py"]


@pytest.mark.parametrize(
    "command, file, named",
    [("python -m mine.train", f"{SITE}/mine/train.py", ()), ("python train.py", "monai/train.py", ("monai",))],
)
def test_a_dump_takes_its_command_and_the_setting(command, file, named):
    dump = f'Process 7: {command}\nPython v3.12.1 (/env/bin/python)\n\nThread 7 (idle): "MainThread"\n'

    assert users_files(f"{dump}    main ({file}:5)\n", *named) == [file.removeprefix(f"{SITE}/")]
