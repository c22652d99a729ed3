"""Output streams: results to standard output or a file, messages to standard error."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO, cast

from deepjury.io.files import IMAGE_SUFFIXES, TABLE_SUFFIXES, check_writable, write_atomically

_OTHER_SUFFIXES = (".jury", ".onnx", ".html", ".json", ".npy", ".npz", ".amat", ".gz", ".zip")
_KNOWN_SUFFIXES = {*_OTHER_SUFFIXES, *TABLE_SUFFIXES, *IMAGE_SUFFIXES} - {".txt"}


class _LogStream:
    """Standard error, which discards its text once the reader has closed the pipe, so that work continues."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            discard_output(self._stream)
        return len(text)


@contextlib.contextmanager
def configure_streams() -> Iterator[None]:
    """Write UTF-8 in any locale, and survive a closed standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with contextlib.redirect_stderr(cast(TextIO, _LogStream(sys.stderr))):
        yield


def discard_output(stream: TextIO) -> None:
    """Point the file descriptor of `stream` at the null device."""
    with Path(os.devnull).open("w") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def log_message(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


def check_output(path: Path | None, suffix: str, *inputs: str | Path | None) -> None:
    """Reject an output of the format `suffix` that is not writable, or could overwrite another file."""
    if path is None:
        return
    check_writable(path)
    if path.exists() and any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"the output {path} is also an input, and would be overwritten")
    if path.suffix.lower() in _KNOWN_SUFFIXES - {suffix}:
        raise ValueError(f"the output {path} is named as another kind of file; end its name in {suffix}")


@contextlib.contextmanager
def open_output(path: Path | None) -> Iterator[TextIO]:
    """Yield standard output, or a file that is written atomically."""
    if path is None:
        yield sys.stdout
        return
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        yield file
