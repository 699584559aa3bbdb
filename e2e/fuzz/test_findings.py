"""The fuzzer's starting points, and any input that `make fuzz` has saved in findings/."""

from pathlib import Path

import pytest

from e2e.fuzz.targets import SEEDS


@pytest.mark.parametrize("target", SEEDS)
def test_a_parser_keeps_its_promises(target):
    findings = sorted((Path(__file__).parent / "findings").glob(f"{target.__name__}-*"))
    for data in [*SEEDS[target], *map(Path.read_bytes, findings)]:
        target(data)
