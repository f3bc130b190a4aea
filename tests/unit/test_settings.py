import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hangdoctor.model.base import HangdoctorError
from hangdoctor.settings import PARSERS, Settings, load_settings, parse_duration


@pytest.fixture
def load(tmp_path):
    (tmp_path / ".git").mkdir()

    def load(table=None, flags=None, cwd=tmp_path, **environ):
        if table is not None:
            data = table if isinstance(table, bytes) else f"[tool.hangdoctor]\n{table}\n".encode()
            (tmp_path / "pyproject.toml").write_bytes(data)
        return load_settings(flags or {}, load.warnings.append, str(cwd), environ)

    load.warnings = []
    return load


@pytest.mark.parametrize("text, seconds", [("90", 90), ("90s", 90), ("2m", 120), ("1.5h", 5400), (" 2 MIN ", 120)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "soon", "1,5", "1e3", "2m30", True])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="like 90"):
        parse_duration(text)


@settings(derandomize=True, deadline=None)
@given(st.text(alphabet="0123456789.smhd -e", max_size=8))
def test_any_text_is_a_duration_or_refused(text):
    try:
        assert 0 <= parse_duration(text) < math.inf
    except ValueError as error:
        assert "not a duration" in str(error)


def test_every_setting_has_a_parser():
    assert {key.replace("-", "_") for key in PARSERS} == set(Settings._fields) - {"libraries"}


def test_flags_beat_variables_which_beat_the_file(load):
    table = 'grace = 1\nmax-time = "1m"\nstall_timeout = 7.5'
    loaded = load(table, {"grace": "3", "max-time": None}, HANGDOCTOR_GRACE="2", HANGDOCTOR_MAX_TIME="2m")
    assert (loaded.grace, loaded.max_time, loaded.stall_timeout) == (3, 120, 7.5)


def test_zero_turns_a_timer_off_but_is_a_real_grace(load):
    loaded = load(flags={"stall-timeout": "0", "max-time": "0", "grace": "0"})
    assert (loaded.stall_timeout, loaded.max_time, loaded.grace) == (math.inf, math.inf, 0)


def test_restarts_are_counted_and_need_the_flag_under_ci(load):
    assert (load().max_restarts, load('on-hang = "restart"\nmax-restarts = 0').max_restarts) == (3, 0)
    assert load(flags={"ci": True}).on_hang == "kill"
    assert load(flags={"ci": True, "on-hang": "restart", "max-restarts": "5"}).max_restarts == 5
    assert not load.warnings
    load(flags={"on-hang": "kill", "max-restarts": "5"})
    assert load.warnings == ["--max-restarts has no effect without --on-hang restart"]


def test_only_our_own_switch_turns_killing_on(load):
    assert load(CI="true", GITHUB_ACTIONS="true") == Settings()
    assert load('on-hang = "report"', HANGDOCTOR_CI="1").on_hang == "kill"
    assert load(flags={"ci": True, "on-hang": "report"}).on_hang == "report"


@pytest.mark.parametrize(
    "table, words",
    [
        ("stall-timout = 5", ["stall-timout", "did you mean 'stall-timeout'"]),
        ('on-hang = "kil"', ["on-hang", "did you mean 'kill'"]),
        ("max-restarts = -1", ["max-restarts", "whole number"]),
        ("max-restarts = 1.5", ["max-restarts", "whole number"]),
        ("max-restarts = true", ["max-restarts", "whole number"]),
        ('grace = "soon"', ["grace", "'soon'", "90s"]),
        ("report-dir = 5", ["report-dir", "text"]),
        ('ignore = ["worker-respwan"]', ["ignore", "did you mean 'worker-respawn'"]),
        ('ignore = ["fork-in-thread"]', ["not an advice rule"]),
        ('user-packages = ["my-project"]', ["user-packages", "did you mean 'my_project'"]),
        ('user-packages = "mine.train"', ["top-level", "did you mean 'mine'"]),
        ('user-packages = ["src/mine/"]', ["did you mean 'mine'"]),
        ('user-packages = ["*"]', ["as after `import`"]),
        ('user-packages = ["torch"]', ["must stay a library", "--all"]),
        ("user-packages = true", ["names of packages"]),
        ("user-packages = [1]", ["names of packages"]),
        ("grace = 5s", ["not valid TOML", "line 2"]),
        ("[tool.hangdoctor]\ngrace = 5".encode("utf-16"), ["UTF-8"]),
        (b"[tool]\nhangdoctor = 5", ["must be a table"]),
    ],
)
def test_a_mistake_in_the_file_is_named_in_one_line(load, table, words):
    with pytest.raises(HangdoctorError) as refusal:
        load(table)
    assert [word for word in ["pyproject.toml", *words] if word not in str(refusal.value)] == []
    assert "\n" not in str(refusal.value)


def test_a_bad_variable_is_refused_and_a_mistyped_one_gets_a_warning(load):
    with pytest.raises(HangdoctorError, match="HANGDOCTOR_ON_HANG"):
        load(HANGDOCTOR_ON_HANG="maybe")
    load(HANGDOCTOR_STALL_TIMOUT="5", HANGDOCTOR_PY_SPY="x", HANGDOCTOR_REPORT="x")
    [warning] = load.warnings
    assert "did you mean HANGDOCTOR_STALL_TIMEOUT" in warning


def test_user_packages_are_a_list_or_names_between_commas(load):
    assert load('user-packages = ["mine", "ours"]').user_packages == ("mine", "ours")
    assert load(HANGDOCTOR_USER_PACKAGES="one, two").user_packages == ("one", "two")
    assert load(flags={"user-packages": ""}).user_packages == ()


def test_a_bad_flag_is_named_as_its_front_end_spells_it(tmp_path):
    with pytest.raises(HangdoctorError, match=r"^--hangdoctor-grace: 'soon'"):
        load_settings({"grace": "soon"}, print, str(tmp_path), {}, flag_prefix="--hangdoctor-")


def test_a_cloned_file_cannot_set_notify(load):
    assert load('notify = "touch planted"').notify is None
    assert "notify is ignored" in load.warnings[0]


def test_the_file_is_found_from_below_and_its_paths_are_its_own(load, tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/pyproject.toml").write_text("broken, but not our business")
    assert load('report-dir = "out"', cwd=tmp_path / "package").report_dir == str(tmp_path / "out")
    (tmp_path / "package/.git").mkdir()
    assert load(cwd=tmp_path / "package").report_dir is None


@pytest.mark.parametrize("data", [b"\xef\xbb\xbf[tool.hangdoctor]\r\ngrace = 9\r\n", b"tool.hangdoctor.grace = 9"])
def test_other_ways_to_write_the_file(load, data):
    assert load(data).grace == 9
