"""The two places where a job's processes keep their regions: a file without a name, and a temporary folder.

Both are made before the job starts, so this imports little. Callers take turns: a descriptor has one position.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import sys
from collections.abc import Iterator

from hangdoctor.probe import protocol
from hangdoctor.probe.protocol import REGION_BYTES

# No pid on Linux is as large. The file is sparse, so its size costs nothing.
_PIDS = 1 << 22
# memfd_create's MFD_CLOEXEC and MFD_ALLOW_SEALING; fcntl's F_ADD_SEALS; F_SEAL_SEAL, F_SEAL_SHRINK and F_SEAL_GROW.
_MEMFD_FLAGS, _ADD_SEALS, _SEALS = 0x3, 1033, 0x7
_FILE_NAME = rf"(\d{{1,9}})-(\d{{1,20}}){re.escape(protocol.REGION_SUFFIX)}"
_READ_WRITE = os.O_RDWR | getattr(os, "O_BINARY", 0)


class Region:
    """One process's region. `path` is for one that has a file of its own."""

    def __init__(self, pid: int, fd: int, offset: int = 0, path: str = "") -> None:
        self.pid, self.path = pid, path
        self._fd, self._offset = fd, offset
        self.inode = os.fstat(fd).st_ino

    def read(self, at: int, size: int) -> bytes:
        os.lseek(self._fd, self._offset + at, os.SEEK_SET)
        return os.read(self._fd, size)

    def write(self, at: int, data: bytes) -> None:
        os.lseek(self._fd, self._offset + at, os.SEEK_SET)
        os.write(self._fd, data)

    def word(self, index: int) -> int:
        """Return a word of the header."""
        return int.from_bytes(self.read(index * protocol.WORD, protocol.WORD), sys.byteorder, signed=True)

    def set_word(self, index: int, value: int) -> None:
        self.write(index * protocol.WORD, value.to_bytes(protocol.WORD, sys.byteorder, signed=True))

    def free(self) -> None:
        """Give back the memory of a process that has ended."""
        import mmap

        with contextlib.suppress(OSError):
            if self.path:
                os.close(self._fd)
                os.unlink(self.path)
            elif sys.platform == "linux":
                with mmap.mmap(self._fd, REGION_BYTES, offset=self._offset) as memory:
                    memory.madvise(mmap.MADV_REMOVE)


class SharedMemory:
    """The file without a name. It is sealed against shrinking, which would kill each process at its next count."""

    def __init__(self, fd: int, path: str) -> None:
        self.fd, self.path = fd, path
        self.inode = os.fstat(fd).st_ino

    @classmethod
    def create(cls) -> SharedMemory | None:
        """Return a new one, or None where the system has none that other processes could open and we could list."""
        if sys.platform != "linux":
            return None
        import ctypes
        import fcntl

        # Pythons that were built for old systems, as conda's are, lack os.memfd_create.
        create = getattr(ctypes.CDLL(None), "memfd_create", None)
        if not create or (first := create(b"hangdoctor", _MEMFD_FLAGS)) < 0:
            return None
        # Above the standard streams, one of which may be closed.
        fd = fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, 3)
        os.close(first)
        with contextlib.suppress(OSError):
            os.ftruncate(fd, _PIDS * REGION_BYTES)
            fcntl.fcntl(fd, _ADD_SEALS, _SEALS)
            memory = cls(fd, f"/proc/{os.getpid()}/fd/{fd}")
            # A sandbox may not know where a file has holes.
            if next(memory.pids(), None) is None:
                return memory
        os.close(fd)
        return None

    @classmethod
    def open(cls, path: str, inode: int) -> SharedMemory:
        """Open another process's. Raises FileNotFoundError if that has closed it."""
        if os.stat(path).st_ino != inode:
            raise FileNotFoundError(path)
        return cls(os.open(path, os.O_RDWR), path)

    def pids(self) -> Iterator[int]:
        """Yield the pid of each region that has been written to."""
        pid = 0
        # It ends with ENXIO.
        with contextlib.suppress(OSError):
            while True:
                pid = os.lseek(self.fd, (pid + 1) * REGION_BYTES, os.SEEK_DATA) // REGION_BYTES
                yield pid

    def region(self, pid: int) -> Region:
        """Return a process's region. That of pid 0 is common to all."""
        return Region(pid, self.fd, pid * REGION_BYTES)

    def stamp(self) -> int:
        """Return a number that changes when a process takes a region."""
        return os.fstat(self.fd).st_blocks

    def close(self) -> None:
        os.close(self.fd)


class Folder:
    """A private folder, with a file for each process that cannot open the shared memory."""

    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def create(cls) -> Folder:
        """Return a new one. Raises OSError if none can be made."""
        if sys.platform != "win32":
            import resource

            # A process that wrote past `ulimit -f` would get SIGXFSZ.
            if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < REGION_BYTES:
                raise OSError(errno.EFBIG, "`ulimit -f` is too low")
        # What tempfile.mkdtemp does, less its imports.
        chosen = filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP")))
        errors = []
        for parent in (*chosen, "/tmp", "/var/tmp", "/dev/shm"):
            path = os.path.abspath(os.path.join(parent, f"hangdoctor-{os.urandom(8).hex()}"))
            try:
                os.mkdir(path, 0o700)
            except OSError as error:
                errors.append(error)
            else:
                return cls(path)
        raise errors[0]

    def files(self) -> dict[str, tuple[int, int]]:
        """Return when each file was made and by which pid, by its name. A folder that was removed is made again."""
        try:
            names = os.listdir(self.path)
        except OSError:
            with contextlib.suppress(OSError):
                os.mkdir(self.path, 0o700)
            return {}
        return {name: (int(found[2]), int(found[1])) for name in names if (found := re.fullmatch(_FILE_NAME, name))}

    def take(self, name: str, pid: int) -> Region | None:
        """Open a process's file, and leave an empty one under its name, so that no cleaner can reach the real one."""
        path = os.path.join(self.path, name)
        try:
            region = Region(pid, os.open(path, _READ_WRITE | getattr(os, "O_NOFOLLOW", 0)), path=path)
        except OSError:
            return None
        # Windows lets nobody remove or truncate a file that is mapped.
        with contextlib.suppress(OSError):
            os.unlink(path)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        return region

    def remove(self) -> None:
        import shutil

        # A process may add a file between the listing and the removal.
        for _ in range(3):
            shutil.rmtree(self.path, ignore_errors=True)
