import json
import re
from fnmatch import fnmatchcase

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from curfew.api.resources.providers import ModelProvider
from curfew.api.resources.servers import ToolServer
from tests.reports.ledgers import CUT_WRITE, Ledger, curfew


def calls(seconds, ledger=None, tool="search", **fields):
    ledger = ledger or Ledger()
    for took in seconds:
        ledger.call(tool, took=took, **fields)
    return ledger


def suggested(log, *args):
    """The first server's tools, which must be valid in a manifest, and the whole text."""
    text = curfew("suggest", log, *args).stdout
    [server] = yaml.safe_load(text)["toolServers"]
    ToolServer.model_validate(server | {"stdio": {"command": ["server"]}})
    return server["tools"], text


def test_the_timeout_is_p99_plus_headroom_whatever_one_outlier_took():
    ledger = calls([1] * 150 + [8] * 49 + [500])
    tools, text = suggested(ledger)
    assert tools == [{"name": "search", "timeout": "12s"}]
    assert re.search(r"crm/search +Completed +200 +1s +8s", text)
    assert "only" not in text
    assert suggested(ledger, "--headroom", 100)[0][0]["timeout"] == "16s"


def test_timed_out_calls_are_lower_bounds_not_samples():
    ledger = calls([60] * 30, calls([2] * 100), **CUT_WRITE)
    tools, text = suggested(calls([0] * 500, ledger, outcome="ToolError"))
    assert tools[0]["timeout"] == "3s"
    assert re.search(r"TimedOut +30 +>=1m +>=1m", text)
    assert "30 calls timed out (Total) after up to 1m: lower bounds, not samples" in text
    assert "the true p99 is unknown" in text
    assert "the true p99 is unknown" not in suggested(calls([60], calls([2] * 100), **CUT_WRITE))[1]


def test_too_few_calls_are_told_and_give_no_number():
    tools, text = suggested(calls([1] * 19))
    assert tools is None
    assert "search: too few to tell: 19 completed calls" in text
    assert "only 20 completed calls" in suggested(calls([1] * 20))[1]


@pytest.mark.parametrize(
    ("fields", "idle"),
    [
        ({"progressCount": 5, "longestGapMs": 2000}, "3s"),
        ({"longestGapMs": 10_000}, None),
        ({"longestGapMs": 10_000, "started": {"idleTimeoutMs": 20_000}}, "15s"),
    ],
    ids=["reports progress", "silent", "silent under an idle timeout"],
)
def test_the_idle_timeout_comes_from_the_gaps_between_progress(fields, idle):
    assert suggested(calls([10] * 20, **fields))[0][0].get("idleTimeout") == idle


def test_runs_are_pooled_unless_some_are_named():
    log = f"{calls([2] * 10, Ledger('fast'))}{calls([10] * 10, Ledger('slow'))}"
    assert suggested(log)[0][0]["timeout"] == "15s"
    assert suggested(log, "fast", "--min-calls", 10)[0][0]["timeout"] == "3s"


def test_a_provider_gets_the_timeout_of_its_slowest_model():
    ledger = Ledger().model_call("small", took=1).model_call("large", took=80).model_call(None, took=900)
    [provider] = yaml.safe_load(curfew("suggest", ledger, "--min-calls", 1).stdout)["modelProviders"]
    assert provider == {"name": "openai", "timeout": "2m"}
    assert ModelProvider.model_validate(provider | {"api": "OpenAI"}).timeout == 120


def test_other_methods_and_built_in_tools_are_not_measured():
    ledger = Ledger().call(None, started={"method": "tools/list"}).call("run_status", started={"server": "curfew"})
    result = curfew("suggest", ledger)
    assert result.exit_code == 1
    assert "nothing to measure" in result.stderr


def test_json_has_the_measurements_and_what_is_missing():
    document = json.loads(curfew("suggest", calls(range(1, 101), longestGapMs=7), "-o", "json").stdout)
    [suggestion] = document["suggestions"]
    assert suggestion["outcomes"] == [
        {"outcome": "Completed", "count": 100, "p50Ms": 50_000, "p99Ms": 99_000, "longestGapMs": 7}
    ]
    assert suggestion["timeoutSeconds"] == 150
    assert "no run.ended" in document["warnings"][0]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("*?[]!#:'\"\\ \n\r\x1b\x85\u2028é😀a", min_size=1, max_size=12), st.floats(0, 2e6))
def test_any_tool_s_entry_names_it_alone_and_lets_its_calls_through(name, took):
    [tool], text = suggested(calls([took], tool=name), "--min-calls", 1)
    assert fnmatchcase(name, tool["name"])
    assert not fnmatchcase("b" * len(name), tool["name"])
    assert ToolServer(name="crm", stdio={"command": ["x"]}, tools=[tool]).tools[0].timeout >= took
    assert text.replace("\n", "").isprintable()
    assert suggested(calls([took], tool=name))[0] is None
