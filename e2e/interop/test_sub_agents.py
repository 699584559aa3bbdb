"""The real Claude Code calls another as a tool, as in examples/trees/reviewer.yaml."""

import json

import yaml

from e2e.interop.coding_agents import Run, model_provider
from e2e.interop.test_agent_money import OPUS, PRICES, booked
from tests.support.manifests import ROOT
from tests.support.provider import ScriptedProvider, Turn, Use

TOOL = "mcp__plugin_curfew_team__reviewer"
TASK = '--review "src/$(main).py"'


async def test_claude_code_gets_its_reviewers_answer_and_the_tree_books_what_was_billed(tmp_path):
    template, document = yaml.safe_load_all((ROOT / "examples/trees/reviewer.yaml").read_text())
    for one in template, document:
        one["spec"]["modelProviders"] = [model_provider("Anthropic", prices=[OPUS])]
    command = document["spec"]["template"]["spec"]["containers"][0]["command"]
    # It is told only the names of MCP tools, and looks the rest up.
    look_up, review = (
        Turn(uses=[Use("ToolSearch", {"query": f"select:{TOOL}"})]),
        Turn(uses=[Use(TOOL, {"input": TASK})]),
    )
    script = {command[2]: [look_up, review, Turn("Fixed.")], TASK: [Turn("Line 7 is off by one.")]}
    provider = ScriptedProvider(script, PRICES)

    run = Run(tmp_path)
    async with run.started(command, provider, document["spec"], templates=[template]):
        pass

    assert (run.exit_code, run.stdout, run.left_behind) == (0, "Fixed.\n", []), run.stderr
    assert "Line 7 is off by one." in provider.results[-1]
    assert template["spec"]["description"] in json.dumps([seen.body for seen in provider.requests])
    assert booked(run) == provider.cost_usd
