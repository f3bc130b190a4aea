"""The supervisor's end of `hangdoctor status`. No failure here is worth a word to the job's user."""

from __future__ import annotations

import socket
import threading
from contextlib import suppress

import msgspec

from hangdoctor.status import places
from hangdoctor.status.describe import Describer
from hangdoctor.store import STATUS, RunFolder

# A job that is over sooner never sees a file appear.
_FIRST_S, _EVERY_S = 2.0, 5.0
_CLOSE_S = 2.0
_CLIENT_S = 5.0


class Publisher:
    """Its socket's thread sleeps until someone asks. With a folder that the user chose, it keeps a file there too."""

    def __init__(self, describer: Describer, folder: RunFolder | None = None) -> None:
        self._describer = describer
        self._closed = threading.Event()
        self._listener: socket.socket | None = None
        self._writer: threading.Thread | None = None
        self._folders = [folder] if folder and folder.chosen else []
        with suppress(OSError, RuntimeError):
            if places.HAS_SOCKETS:
                self._listener = socket.socket(socket.AF_UNIX)
                self._listener.bind(places.new_address(describer.pid))
                self._listener.listen()
                threading.Thread(target=self._serve, args=(self._listener,), name="status", daemon=True).start()
            else:
                self._folders.append(RunFolder(places.private_folder()))
        with suppress(RuntimeError):
            if self._folders:
                writer = threading.Thread(target=self._keep_files, name="status file", daemon=True)
                writer.start()
                self._writer = writer

    def close(self) -> None:
        self._closed.set()
        if self._listener:
            with self._listener, suppress(OSError):
                # Unlike closing, this wakes the thread that waits in `accept`.
                self._listener.shutdown(socket.SHUT_RDWR)
        if self._writer:
            self._writer.join(_CLOSE_S)

    def _serve(self, listener: socket.socket) -> None:
        while not self._closed.is_set():
            try:
                link, _ = listener.accept()
                if places.is_own(link):
                    # A look at a large job must not hold up those who only want its figures.
                    threading.Thread(target=self._answer, args=(link,), name="status answer", daemon=True).start()
                else:
                    link.close()
            except (OSError, RuntimeError):
                # Out of descriptors or threads, for now.
                self._closed.wait(1)

    def _answer(self, link: socket.socket) -> None:
        with link, suppress(Exception):
            link.settimeout(_CLIENT_S)
            question = link.recv(1)
            figures = self._describer.figures()
            link.sendall(msgspec.json.encode(figures) + b"\n")
            if question == places.EVERYTHING:
                link.sendall(msgspec.json.encode(self._describer.everything(figures)) + b"\n")

    def _keep_files(self) -> None:
        if self._closed.wait(_FIRST_S):
            return
        while not self._closed.is_set():
            for folder in self._folders:
                with suppress(Exception):
                    folder.write({STATUS: msgspec.json.encode(self._describer.with_stall())})
            self._closed.wait(_EVERY_S)
        for folder in self._folders:
            folder.remove(STATUS)
