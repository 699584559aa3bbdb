"""Reads how each coding agent is set up, as the agent itself would. It does no I/O, and knows nothing of a run."""

from curfew.api.codes import ModelAPI, PresetName

# The APIs that each speaks, the usual one first.
APIS = {
    PresetName.CLAUDE_CODE: (ModelAPI.ANTHROPIC, ModelAPI.BEDROCK),
    PresetName.CODEX: (ModelAPI.OPENAI,),
    PresetName.GEMINI_CLI: (ModelAPI.GEMINI,),
}
