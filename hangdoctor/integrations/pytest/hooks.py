"""Tells the sidecar what pytest is doing, and turns its notice into a failure."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Generator

# By name, so that a test's mock of the module sees none of these calls.
from signal import getsignal
from signal import signal as set_handler
from types import FrameType
from typing import Any, NoReturn, TypeVar

import pytest

from hangdoctor.integrations.pytest.cleanup import Leftovers
from hangdoctor.integrations.sidecar import descendants
from hangdoctor.integrations.sidecar.client import SidecarClient
from hangdoctor.integrations.sidecar.mailbox import Notice
from hangdoctor.settings import PARSERS, Settings

_T = TypeVar("_T")
_Wrapper = Generator[None, _T, _T]
_INTERRUPT = getattr(signal, "SIGURG", None)
_EXIT_S = 5.0


class Guard:
    """With `everything`, guards the whole run; otherwise only the tests that are marked."""

    def __init__(self, config: pytest.Config, client: SidecarClient, everything: bool) -> None:
        self._client, self._everything = client, everything
        self._leftovers = Leftovers(client)
        self._since = descendants.mark()
        self._notice: Notice | None = None
        self._hung: pytest.Item | pytest.Collector | None = None
        self._debugging = False
        self._status = 0
        client.notice_pipe.close()
        self._previous_handler: Any = None
        config.add_cleanup(lambda: self._finish(config))
        self._between("pytest's start")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> _Wrapper[object]:
        # An xdist worker waits here for as long as the others have work.
        self._client.post(None)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> _Wrapper[pytest.CollectReport]:
        self._since = descendants.mark()
        self._begin(f"the collection of {collector.nodeid or 'the tests'}", self._client.settings)
        try:
            report = yield
        finally:
            notice = self._end(collector)
            self._between("the collection of the tests")
        if notice:
            report.outcome, report.longrepr, report.result = "failed", _message(notice), []
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> _Wrapper[None]:
        __tracebackhide__ = True
        self._since = descendants.mark()
        return (yield from self._guarded(item, f"the setup of {item.nodeid}", first=True))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> _Wrapper[None]:
        __tracebackhide__ = True
        return (yield from self._guarded(item, item.nodeid))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> _Wrapper[None]:
        __tracebackhide__ = True
        return (yield from self._guarded(item, f"the teardown of {item.nodeid}"))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> _Wrapper[object]:
        __tracebackhide__ = True
        value = yield
        if fixturedef.scope != "function":
            # Its processes serve other tests too.
            self._since = descendants.mark()
            if self._client.task:
                self._client.post(self._client.task._replace(since=self._since))
        return value

    def pytest_enter_pdb(self) -> None:
        self._debugging = True
        self._client.post(None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> _Wrapper[None]:
        self._status = session.exitstatus
        self._between("the end of the session")
        try:
            return (yield)
        finally:
            self._status = session.exitstatus

    def _finish(self, config: pytest.Config) -> None:
        main = sys.modules.get("__main__")
        program = getattr(getattr(main, "__spec__", None), "name", None) or os.path.basename(sys.argv[0])
        # Only a process that exits with pytest is watched to its end. One that called `pytest.main()` goes on.
        if hasattr(config, "workerinput") or program.removesuffix(".exe") in ("pytest", "pytest.__main__", "py.test"):
            settings = self._client.settings
            if self._hung:
                # The threads that a hung test left behind would hold up the exit for a whole timeout.
                settings = settings._replace(stall_timeout=min(settings.stall_timeout or _EXIT_S, _EXIT_S))
            self._between("pytest's exit", settings)
            return
        self._client.close()
        if _INTERRUPT and getsignal(_INTERRUPT) == self._on_signal:
            set_handler(_INTERRUPT, self._previous_handler or signal.SIG_DFL)

    def _guarded(self, item: pytest.Item, label: str, first: bool = False) -> _Wrapper[None]:
        __tracebackhide__ = True
        try:
            settings = self._settings_for(item)
        except ValueError as error:
            # After the setup, whose bookkeeping the teardown needs.
            yield
            if first:
                raise pytest.fail.Exception(f"@pytest.mark.hangdoctor: {error}", pytrace=False) from None
            return
        if settings:
            self._begin(label, settings)
        try:
            yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            self._end(item)
            raise
        except BaseException:
            if not (notice := self._end(item)):
                raise
        else:
            notice = self._end(item)
        # Also when the test swallowed the interruption, or failed in some other way on its way out.
        if notice:
            _fail(notice)

    def _settings_for(self, item: pytest.Item) -> Settings | None:
        settings = self._client.settings
        if not (marker := item.get_closest_marker("hangdoctor")):
            return settings if self._everything else None
        if marker.args or marker.kwargs.keys() - {"stall_timeout", "busy_timeout", "enabled"}:
            raise ValueError("it takes only the keywords stall_timeout, busy_timeout and enabled")
        timers: dict[str, Any] = {}
        for name, value in marker.kwargs.items():
            if name != "enabled" and value is not None:
                try:
                    timers[name] = PARSERS[name.replace("_", "-")](value)
                except ValueError as error:
                    raise ValueError(f"{name}={value!r} {error}") from None
        return settings._replace(**timers) if marker.kwargs.get("enabled", True) else None

    def _begin(self, label: str, settings: Settings) -> None:
        if not self._under_debugger():
            self._install_handler()
            self._client.begin(label, "interrupt", settings, self._since)

    def _between(self, label: str, settings: Settings | None = None) -> None:
        """Guard a stretch outside any test, where a hang ends the whole run."""
        if (self._everything or self._hung) and not self._under_debugger():
            self._install_handler()
            self._client.begin(label, "exit", settings)

    def _end(self, node: pytest.Item | pytest.Collector) -> Notice | None:
        self._client.post(None)
        notice, self._notice = self._notice, None
        if notice:
            self._hung = node
        if self._hung is node and self._client.active:
            self._leftovers.end(self._since)
        return notice

    def _under_debugger(self) -> bool:
        return self._debugging or "pydevd" in sys.modules

    def _install_handler(self) -> None:
        # Checked for every task, since a test may have replaced the handler.
        if _INTERRUPT and (current := getsignal(_INTERRUPT)) != self._on_signal:
            # Off the main thread there can be no handler.
            with contextlib.suppress(ValueError):
                set_handler(_INTERRUPT, self._on_signal)
                self._previous_handler = current

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        task = self._client.task
        notice = self._client.mailbox.take_notice() if task and self._client.active else None
        if not (task and notice and notice.serial == task.serial):
            if callable(self._previous_handler):
                self._previous_handler(number, frame)
            return
        if task.response == "exit":
            try:
                sys.stdout.flush()
            finally:
                os._exit(self._status or pytest.ExitCode.TESTS_FAILED)
        self._notice = notice
        self._client.post(task._replace(acknowledged=True))
        self._leftovers.expect_deaths()
        _fail(notice)


def _message(notice: Notice) -> str:
    # pytest's short summary shows the first line.
    return f"{notice.title}\n\n{notice.text.rstrip()}"


def _fail(notice: Notice) -> NoReturn:
    raise pytest.fail.Exception(_message(notice), pytrace=False) from None
