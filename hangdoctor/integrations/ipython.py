"""`%load_ext hangdoctor`: watches each running cell, and shows the report under it."""

from __future__ import annotations

import ast
import linecache
import os
import threading
from typing import Any

from hangdoctor.integrations.sidecar.client import SidecarClient, connect, read_settings

_ATTRIBUTE = "_hangdoctor_cells"


def load(shell: Any) -> None:
    """Start watching a shell's cells."""
    from IPython.core.error import UsageError

    try:
        settings = read_settings({})
    except ValueError as error:
        raise UsageError(str(error)) from None
    unload(shell)
    if client := connect(settings, os.getcwd()):
        setattr(shell, _ATTRIBUTE, _Cells(shell, client))


def unload(shell: Any) -> None:
    if cells := vars(shell).pop(_ATTRIBUTE, None):
        cells.close()


class _Cells:
    """Turns IPython's events into tasks for the sidecar, which is never asked to end anything."""

    def __init__(self, shell: Any, client: SidecarClient) -> None:
        self._shell, self._client = shell, client
        self._kernel = getattr(shell, "kernel", None)
        self._sent: set[str] = set()
        # The running cell's serial, and the request that its output belongs under.
        self._request: tuple[int, Any] = (0, None)
        self._showing = threading.Lock()
        shell.events.register("pre_run_cell", self._begin)
        shell.events.register("post_run_cell", self._end)
        shell.ast_transformers.append(self)
        if self._kernel:
            threading.Thread(target=self._listen, name="hangdoctor", daemon=True).start()
        else:
            client.notice_pipe.close()

    def close(self) -> None:
        self._shell.events.unregister("pre_run_cell", self._begin)
        self._shell.events.unregister("post_run_cell", self._end)
        self._shell.ast_transformers.remove(self)
        self._client.close()

    def visit(self, tree: ast.AST) -> ast.AST:
        """Send the source of new cells to the sidecar. No other hook runs between a cell's naming and its start."""
        name_of = getattr(self._shell.compile, "format_code_name", lambda file: None)
        for file, entry in linecache.cache.copy().items():
            # An entry is (size, mtime, lines, path), and one with no mtime is in no file.
            if len(entry) == 4 and entry[1] is None and file not in self._sent and self._client.active:
                self._sent.add(file)
                shown_as = " ".join(name_of(file) or [file])
                self._client.mailbox.add_source(file, shown_as, "".join(entry[2]))
        return tree

    def _begin(self, _: object = None) -> None:
        self._client.begin("the cell", "relay" if self._kernel else "report")
        if self._kernel and self._client.task:
            self._request = (self._client.task.serial, self._shell.get_parent())

    def _end(self, _: object = None) -> None:
        self._client.post(None)
        if self._kernel and self._client.active:
            # Native code that held the GIL has kept the listener from running until now.
            self._show()

    def _listen(self) -> None:
        with self._client.notice_pipe as notice_pipe:
            while notice_pipe.read(1):
                self._show()

    def _show(self) -> None:
        with self._showing:
            notice, (serial, request) = self._client.mailbox.take_notice(), self._request
            if notice and notice.serial == serial and self._kernel:
                # sys.stderr would file a thread's output under the cell that started the thread.
                content = {"name": "stderr", "text": f"\n{notice.text}"}
                self._kernel.session.send(self._kernel.iopub_socket, "stream", content, parent=request, ident=b"stream")
