"""When two results of a tool are the same, for `budget.maxRepeats`.

A test that fails again prints other times, addresses and temporary names, and its suites in another order. None of that
is progress. Any other change is, such as a counter's.
"""

import re
from collections.abc import Sequence

from msgspec import Raw

from curfew.rules.call.loops import digest

# Reading a longer result would stall the clocks, so it is compared as it is.
MAX_READ_BYTES = 256 * 1024

# A result is JSON, so its control characters are escapes.
_STRING = re.compile(rb'"((?:[^"\\]|\\.)*+)"?')
_COLOUR = re.compile(rb"\\u001[bB]\[[0-9;]*[A-Za-z]")
_UNIT = r"(?:(?:[num]|\xc2\xb5)?s|m|h|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?)"
_DURATION = rf"(?<![\w.])(?:\d[\d.]{{0,20}} ?{_UNIT}){{1,3}}\b"
_CLOCK = r"(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_NOISE = re.compile(
    "|".join(
        (
            # Whole, since runners leave these out where the time is short, or the result is cached.
            rf"(?:, estimated )?\(?(?:{_DURATION}|{_CLOCK}|\bcached(?=\)))\)?",
            r"(?<!\d)\d{4}[-/]\d\d[-/]\d\d(?:T\d\d:\d\d:\d\d(?:[.,]\d+)?)?",
            r"\b(?:duration|elapsed)\w{0,12}[\\\":= ]{1,5}[\d.]+",
            r"\b0x[0-9a-f]{9,16}\b",
            r"\bid='\d+'",
            r"\bgoroutine \d+",
            r"(?:127\.0\.0\.1|localhost|\[::1\]):[3-6]\d{4}\b",
            r"\[gw\d+\]",
            r"\bpytest-\d+(?![\d.])",
            # Linux's and macOS's temporary folders, and Claude Code's for an output that is too long to show.
            r"(?:/tmp|/T|/tool-results)/[\w.-]+",
            r"\btmp(?:\w{8}|\.\w{10})\b",
            # A banner is as wide as its text leaves room for.
            "={2,}",
        )
    ).encode()
)


def gist(parts: Sequence[bytes | Raw]) -> str:
    """The same for two results that differ only in what is no progress."""
    if sum(map(len, parts)) > MAX_READ_BYTES:
        return digest(parts)
    text = _NOISE.sub(b" ", _STRING.sub(_as_lines, b"".join(map(bytes, parts))))
    return digest(sorted(b" ".join(line.split()) + b"\n" for line in text.split(b"\n")))


def _as_lines(string: re.Match[bytes]) -> bytes:
    """A string of several lines is set apart from the JSON around it, so that its first and last may move too."""
    text = _COLOUR.sub(b"", string[1]).replace(rb"\t", b" ").replace(rb"\r", b"\n").replace(rb"\n", b"\n")
    return (b"\n%b\n" if b"\n" in text else b'"%b"') % text
