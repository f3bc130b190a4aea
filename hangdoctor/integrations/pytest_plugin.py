"""The pytest entry point. Every pytest run in the environment loads it, so it imports nothing until asked."""

from __future__ import annotations

from collections.abc import Generator

import pytest

_GUARD = "hangdoctor-guard"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hangdoctor")
    group.addoption("--hangdoctor", action="store_true", help="Fail a hung test with its cause, and run the rest.")
    group.addoption("--hangdoctor-stall-timeout", metavar="DURATION", help="How long a test may be idle (default 2m).")
    group.addoption(
        "--hangdoctor-busy-timeout",
        metavar="DURATION",
        help="How long a test may work or sleep without progress (default: 10 times the stall timeout).",
    )
    parser.addini("hangdoctor", "As --hangdoctor.", type="bool", default=False)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    # This early, the probe sees what conftest.py starts, and stderr is not yet captured.
    options = early_config.known_args_namespace
    if _asked(early_config, options) and not getattr(options, "numprocesses", None):
        _start(early_config, options, everything=True)
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "hangdoctor(stall_timeout=None, busy_timeout=None, enabled=True): fail this test with the cause if it hangs.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    # xdist's controller only waits for its workers, which guard themselves.
    if _asked(config, config.option):
        _start(config, config.option, everything=True, watch=not config.pluginmanager.has_plugin("dsession"))


def pytest_collection_finish(session: pytest.Session) -> None:
    if any(item.get_closest_marker("hangdoctor") for item in session.items):
        _start(session.config, session.config.option, everything=False)


def _asked(config: pytest.Config, options: object) -> bool:
    flags = ("hangdoctor", "hangdoctor_stall_timeout", "hangdoctor_busy_timeout")
    return any(getattr(options, flag, None) for flag in flags) or bool(config.getini("hangdoctor"))


def _start(config: pytest.Config, options: object, everything: bool, watch: bool = True) -> None:
    if config.pluginmanager.has_plugin(_GUARD):
        return
    if int(pytest.__version__.partition(".")[0]) < 8:
        raise pytest.UsageError(f"hangdoctor needs pytest 8 or later, and this is {pytest.__version__}")
    from hangdoctor.integrations.pytest.hooks import Guard
    from hangdoctor.integrations.sidecar.client import connect, read_settings

    cwd = str(config.invocation_params.dir)
    flags = {f"{kind}-timeout": getattr(options, f"hangdoctor_{kind}_timeout", None) for kind in ("stall", "busy")}
    try:
        settings = read_settings(flags, cwd, flag_prefix="--hangdoctor-")
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    if watch and (client := connect(settings, cwd)):
        config.pluginmanager.register(Guard(config, client, everything), _GUARD)
