"""What a release wrote opens whole in every later one. Add files to stored/, and never change one."""

import json
from pathlib import Path

import msgspec
import pytest
import yaml

from curfew.api.resources.policy import AgentRunPolicy
from curfew.api.resources.run import AgentRun
from curfew.api.wire.base import encode
from curfew.api.wire.handover import Handover
from curfew.api.wire.ledger import Record
from curfew.gateway.mcp.catalog import fingerprint

STORED = Path(__file__).with_name("stored")


def lost(stored, read, path=""):
    """The paths of stored values that reading changed or dropped. It may add defaults."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return [one for key, value in stored.items() for one in lost(value, read.get(key), f"{path}.{key}")]
    if isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        return [one for pair in zip(stored, read, strict=True) for one in lost(*pair, f"{path}[]")]
    return [] if stored == read else [path]


@pytest.mark.parametrize("name", ["v1.jsonl"])
def test_a_stored_ledger_opens_whole(name):
    lines = (STORED / name).read_text().splitlines()
    read = [json.loads(encode(msgspec.json.decode(line, type=Record))) for line in lines]
    assert lost([json.loads(line) for line in lines], read) == []


@pytest.mark.parametrize("name", ["v1alpha1.yaml"])
def test_stored_runs_and_policies_open_whole(name):
    models = {"AgentRun": AgentRun, "AgentRunPolicy": AgentRunPolicy}
    stored = list(yaml.safe_load_all((STORED / name).read_text()))
    assert lost(stored, [models[one["kind"]].model_validate(one).as_json() for one in stored]) == []


def test_a_stored_handover_opens_whole_and_its_fingerprints_are_still_made_alike():
    stored = (STORED / "handover.json").read_bytes()
    handover = msgspec.json.decode(stored, type=Handover)
    assert lost(json.loads(stored), json.loads(encode(handover))) == []
    assert handover.writes[0].fingerprint == fingerprint("shop", "order", msgspec.Raw(b'{"item": 1}'))
