"""runner_output/ has what Python 3.11's unittest, pytest, jest and go printed, each for two runs of the same tests."""

import json
from pathlib import Path

import pytest

from curfew.rules.call.results import MAX_READ_BYTES, gist

OUTPUT = Path(__file__).parent / "runner_output"


def of(text):
    return gist([json.dumps({"stdout": text, "stderr": ""}, ensure_ascii=False).encode()])


@pytest.mark.parametrize(
    ("runner", "old", "new"),
    [
        ("unittest", "2 != 3", "4 != 3"),
        ("pytest", "1 failed", "1 failed, 1 passed"),
        ("jest", "Received: 2", "Received: 4"),
        ("go", "cart_test.go:4", "cart_test.go:5"),
    ],
)
def test_a_test_run_that_fails_again_is_the_same_result_until_its_failure_changes(runner, old, new):
    first, again = ((OUTPUT / f"{runner}.{which}.txt").read_text() for which in ("first", "again"))
    assert first != again and of(first) == of(again)
    assert of(first) != of(again.replace(old, new))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("====== 1 failed in 9.99s ======", "== 1 failed in 65.12s (0:01:05) =="),
        ("\x1b[31m1 failed\x1b[0m in \x1b[1m0.1s\x1b[0m", "\x1b[31m1 failed\x1b[0m in \x1b[1m0.2s\x1b[0m"),
        ("✓ adds\nTime: 0.9 s", "✓ adds (1 ms)\nTime: 1.2 s, estimated 2 s"),
        ("FAIL a.js\nFAIL b.js", "FAIL b.js\nFAIL a.js"),
        ("took 812µs", "took 1m2.5s"),
        ("2026-01-01T23:59:59.1Z refused", "2026-01-02T00:00:01.52Z refused"),
        ("# duration_ms 41.5", "# duration_ms 7"),
        ("dial 127.0.0.1:40123: refused", "dial 127.0.0.1:51877: refused"),
        ("no /scratch/tmp.Ab3dEf9hIj", "no /scratch/tmp.zZ1yY2xX3w"),
    ],
)
def test_times_addresses_temporary_names_and_order_are_no_progress(one, other):
    assert of(one) == of(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("41% after 3s", "42% after 4s"),
        ("3 steps, 4 suites", "4 steps, 4 suites"),
        ("1 passed, 2 failed", "2 passed, 1 failed"),
        ("...", "...."),
        ("done\n", "done\ndone\n"),
        ("loss 0.31", "loss 0.29"),
        ("block 0x12a05f2", "block 0x12a05f3"),
        ("a.py:10:12: error", "a.py:10:13: error"),
        ("/tmp/out/1.png", "/tmp/out/2.png"),
        ("on localhost:3000", "on localhost:3001"),
        pytest.param("1" + " " * MAX_READ_BYTES, "2" + " " * MAX_READ_BYTES, id="long"),
    ],
)
def test_any_other_change_is_progress(one, other):
    assert of(one) != of(other)


def test_values_that_change_places_are_progress():
    assert gist([b'{"a":"done","b":"due"}']) != gist([b'{"a":"due","b":"done"}'])
