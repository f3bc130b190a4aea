"""Which installed packages a job's commands make the user's."""

import pytest

from hangdoctor.collect.programs import Launch, clues_from
from hangdoctor.libraries.commands import program_of
from hangdoctor.source.cache import Sources
from tests.support.installs import console_script, install


@pytest.fixture
def site(tmp_path):
    return tmp_path / "env/site-packages"


def is_users(file, *commands, cwd="/elsewhere", named=()):
    """Return whether a file is the user's in a job where each command starts the next."""
    launches = [Launch(n + 2, n + 1, program_of(command.split()), str(cwd)) for n, command in enumerate(commands)]
    sources = Sources(named)
    # An answer from before the clues must not stick.
    sources.frame("main", str(file), 1, False)
    sources.learn(clues_from(launches))
    return sources.frame("main", str(file), 1, False).user


@pytest.mark.parametrize(
    "commands",
    [
        ["python -m mine.train"],
        ["python {site}/mine/train.py"],
        ["python {site}/mine"],
        ["python {bin}/mine-train"],
        ["bash run.sh", "python {bin}/torchrun -m mine.train", "python -u -m mine.train"],
        ["python -m torch.distributed.run --no-python mine-train", "python {bin}/mine-train"],
        ["python {bin}/accelerate launch -m mine.train", "python -m mine.train"],
    ],
    ids=lambda commands: commands[0],
)
def test_the_package_that_the_job_runs_is_the_users_and_no_other(site, commands):
    mine, other = install(site, "mine"), install(site, "other")
    script = console_script(site.parent, "mine-train", "mine.train")
    console_script(site.parent, "torchrun", "torch.distributed.run")
    commands = [command.format(site=site, bin=script.parent) for command in commands]

    assert [is_users(file, *commands) for file in (mine, other, script)] == [True, False, False]


@pytest.mark.parametrize("package", ["pytest", "ipykernel_launcher", "torch", "hangdoctor", "unittest", "submitit"])
def test_a_known_library_is_never_inferred(site, tmp_path, package):
    module = install(site, package, url=tmp_path.as_uri())

    assert not is_users(module, f"python -m {package}", cwd=tmp_path)


def test_the_setting_wins_over_a_known_name(site):
    assert is_users(install(site, "datasets"), "python train.py", named=["datasets"])


def test_a_script_in_bin_that_does_more_than_call_an_entry_point_is_the_users(site):
    library, script = install(site, "other"), console_script(site.parent, "train", "other.train")
    script.write_text(script.read_text().replace("import re\n", "import re\nprint('mine')\n"))

    assert (is_users(script, f"python {script}"), is_users(library, f"python {script}")) == (True, False)


def test_what_the_users_program_starts_counts_unless_it_came_from_an_index(site):
    helper, mine = install(site, "helper"), install(site, "mine", url="https://git.invalid/mine.git")

    assert not is_users(helper, "python train.py", "python -m helper")
    assert is_users(mine, "python sweep.py", "sh -c x", "python -m mine.train")


def test_a_package_is_the_users_where_it_was_installed_from(site, tmp_path):
    project = tmp_path / "projekt-ä"
    mine = install(site, "mine", url=project.as_uri(), distribution="research")

    assert is_users(mine, "python -m pytest", cwd=project)
    assert is_users(mine, f"python {project}/scripts/train.py")
    assert not is_users(mine, "python train.py", cwd=f"{project}-2")
    assert not is_users(mine, "python train.py", cwd=tmp_path)


def test_a_library_from_a_repository_or_from_conda_stays_one(site, tmp_path):
    cloned = install(site, "cloned", url="https://git.invalid/cloned.git")
    built = install(site, "built", url=tmp_path.as_uri(), installer="conda")

    assert not any(is_users(file, "python train.py", cwd=tmp_path) for file in (cloned, built))


@pytest.mark.parametrize("data", [b"", b"\xff\xfe", b'{"url": "file:///%zz"}', b'{"url": null}'])
def test_damaged_metadata_counts_as_absent(site, tmp_path, data):
    module = install(site, "mine")
    (site / "mine-1.0.dist-info/direct_url.json").write_bytes(data)

    assert not is_users(module, "python train.py", cwd=tmp_path)
