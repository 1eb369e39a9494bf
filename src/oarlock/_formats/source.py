"""Reading a file that may be cut short, or may lie about its sizes."""

from __future__ import annotations

import io
from typing import IO

_CHUNK = 2**20
_HEAD = 32

# How the files that get mistaken for checkpoints begin.
_FOREIGN = {
    b"PK\x03\x04": "a zip archive, such as torch.save and numpy.savez write",
    b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": "a PyTorch checkpoint",
    b"\x93NUMPY": "a NumPy .npy file; use numpy.load",
    b"\x89HDF": "an HDF5 file",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"GGUF": "a GGUF file",
    b"version https://git-lfs": "a Git LFS pointer; fetch the data with `git lfs pull`",
    b"<": "HTML or XML, such as a failed download leaves",
    b"{": "JSON; what jit.save wrote is read by jit.load",
}


class BadFile(Exception):
    """The file cannot be loaded. The message continues a sentence that starts with its name."""


class Source:
    """A binary file. No more memory is set aside for a read than the file can fill.

    Nothing is read ahead, so a stream may hold one object after another.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size: int | None = None
        self._head = self._unread = b""
        self.position = 0
        # A compressed file is seekable too, but only by unpacking all that it holds.
        if isinstance(file, (io.BytesIO, io.BufferedReader, io.BufferedRandom)) and file.seekable():
            start = file.tell()
            self._size = file.seek(0, io.SEEK_END) - start
            file.seek(start)

    def _counted(self, data: bytes) -> bytes:
        if self.position < _HEAD:
            self._head += data[:_HEAD]
        self.position += len(data)
        return data

    def _cut(self, needed: int) -> BadFile:
        size = self.position if self._size is None else self._size
        return BadFile(
            f"is cut short or damaged: it needs at least {needed:,} bytes, but has {size:,}"
            if size
            else "is empty"
        )

    def first_byte(self) -> bytes:
        """The first byte, which stays to be read."""
        self._unread = self.read(1)
        return self._unread

    def read(self, count: int) -> bytes:
        """Exactly `count` bytes."""
        parts = [self._unread] if self._unread else []
        end, self._unread = self.position + count - len(parts), b""
        if self._size is not None and end > self._size:
            raise self._cut(end)
        while (left := end - self.position) > 0:
            parts.append(self._counted(self._file.read(left if self._size else min(left, _CHUNK))))
            if not parts[-1]:
                raise self._cut(end)
        return b"".join(parts)

    def readline(self) -> bytes:
        line = self._counted(self._file.readline())
        if not line.endswith(b"\n"):
            raise self._cut(self.position + 1)
        return line

    def rest(self) -> bytes:
        return self._counted(self._file.read())

    def foreign_kind(self, look_ahead: bool) -> str | None:
        """What else the file looks like. `look_ahead` may read on, so it is for after a failure."""
        if look_ahead and self.position < _HEAD:
            self._counted(self._file.read(_HEAD))
        if self._head[4:10] == b'\0\0\0\0{"':
            return "a safetensors file; pass safetensors=True"
        return next(
            (kind for start, kind in _FOREIGN.items() if self._head.startswith(start)), None
        )
