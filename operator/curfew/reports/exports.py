"""Feeds a reader from a file, in whichever form a log store has exported it."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import BinaryIO

from curfew.reports import ReportError
from curfew.reports.reader import MAX_LINE_BYTES, LedgerReader

_CHUNK_BYTES = 256 * 1024
# By their first bytes: what they are, and what turns them into text.
_UNREAD_FORMS = {
    b"PK\3\4": ("a ZIP archive", "unzip -p"),
    b"\x28\xb5\x2f\xfd": ("packed with zstd", "zstd -dc"),
    b"\xfd7zXZ": ("packed with xz", "xz -dc"),
    b"BZh": ("packed with bzip2", "bzip2 -dc"),
    codecs.BOM_UTF16_LE: ("UTF-16", "iconv -f UTF-16 -t UTF-8"),
    codecs.BOM_UTF16_BE: ("UTF-16", "iconv -f UTF-16 -t UTF-8"),
}
# An array, an indented object, or an object that is too long for a line.
_DOCUMENT = re.compile(rb'\s*(?:\[\s*[{["]|\{\s*\n|\{"[^\n]{%d})' % (MAX_LINE_BYTES - 1))
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_MAX_DEPTH = 8

_decode = json.JSONDecoder(parse_float=Decimal).raw_decode


def read_export(name: str, file: BinaryIO, reader: LedgerReader) -> Iterator[None]:
    """Yields now and then, so that the caller can put away what the reader has handed on. Raises ReportError."""
    chunks, head = _unpacked(file, reader), b""
    while len(head) <= MAX_LINE_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    for start, (form, command) in _UNREAD_FORMS.items():
        if head.startswith(start):
            raise ReportError(f"{name} is {form}; convert it with: {command} FILE > ledger.jsonl")
    head = head.removeprefix(codecs.BOM_UTF8)
    if _DOCUMENT.match(head):
        yield from _read_document(chain([head], chunks), reader)
    else:
        yield from map(reader.feed, chain([head], chunks))


def _unpacked(file: BinaryIO, reader: LedgerReader) -> Iterator[bytes]:
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    source = gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(b"\x1f\x8b") else buffered
    try:
        yield from iter(partial(source.read1, _CHUNK_BYTES), b"")
    except (EOFError, gzip.BadGzipFile, zlib.error):
        reader.is_cut = True
    # Or it would close the caller's file.
    buffered.detach()


def _read_document(chunks: Iterator[bytes], reader: LedgerReader) -> Iterator[None]:
    """Decodes each value that is no longer than a line, and steps into the others. So any size can be read."""
    texts = codecs.iterdecode(chunks, "utf-8", "replace")
    text, place, depth = "", 0, 0
    while True:
        while len(text) - place <= MAX_LINE_BYTES and (more := next(texts, "")):
            text, place = text[place:] + more, 0
            yield
        if between := _BETWEEN_VALUES.match(text, place)[0]:  # type: ignore[index]
            place += len(between)
        elif place == len(text):
            reader.is_cut |= depth > 0
            return
        elif text[place] in "]}":
            place, depth = place + 1, depth - 1
        else:
            try:
                value, end = _decode(text, place)
            except (ValueError, RecursionError, ArithmeticError):
                # A short object may be a cut ledger line, and what a tool recorded in it could pass for another.
                is_long_object = text[place] == "{" and len(text) - place > MAX_LINE_BYTES
                if depth == _MAX_DEPTH or not (text[place] == "[" or is_long_object):
                    break
                place, depth = place + 1, depth + 1
            else:
                reader.read_value(value)
                place = end
    if depth > 0 or text.startswith(("{\n", "{\r"), place):
        reader.is_cut = True
    else:
        # Only its first lines were JSON.
        yield from map(reader.feed, map(str.encode, chain([text[place:]], texts)))
