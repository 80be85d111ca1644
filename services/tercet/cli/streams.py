"""What the commands read and write. It is always UTF-8."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO

import typer

from tercet.errors import InvalidInputError
from tercet.json_text import load_json

InputFile = Annotated[
    typer.FileBinaryRead | None,
    typer.Argument(metavar="FILE", help="What to read; standard input if left out."),
]

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def prepare() -> None:
    """Write UTF-8 whatever the locale, and let a stream that was closed act as the null device."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream: Any = getattr(sys, name) or open(os.devnull, mode)  # noqa: PTH123, SIM115
        if mode == "w":
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        setattr(sys, name, stream)


def printable(text: str) -> str:
    """Text from a model or its files, with the characters that a terminal would obey spelt out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r", ""))


def one_line(text: str) -> str:
    """The same, for a row of a table."""
    return printable(text).replace("\n", r"\n")


def read_text(file: BinaryIO, *, verbatim: bool = False) -> str:
    """All of a file. Unless `verbatim`, a BOM is dropped and every line ends in a newline alone."""
    encoding, newline = ("utf-8", "") if verbatim else ("utf-8-sig", None)
    try:
        return io.TextIOWrapper(io.BytesIO(file.read()), encoding, newline=newline).read()
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"The input is not UTF-8, at byte {error.start}.") from error


def read_json_lines(file: BinaryIO) -> Iterator[tuple[str, Any]]:
    """The value on each line that is not blank, after the words that name it in an error."""
    for number, line in enumerate(file, start=1):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield f"Line {number}", load_json(line, field=f"Line {number}")


def write(text: str) -> None:
    """As bytes, so that no platform changes a newline, and at once, for a caller on a pipe."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
