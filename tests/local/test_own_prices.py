"""A run's own prices under a policy, judged by the provider's bill."""

import sys

from tests.support.manifests import manifest, write_manifest
from tests.support.provider import GPT, KEY, MockProvider, Turn
from tests.support.teams import policy

FREE = {"model": "*", "inputUSDPerMillionTokens": 0, "outputUSDPerMillionTokens": 0}
SPENDER = f"""
import json, os, urllib.request
body = json.dumps({{"model": "{GPT}", "messages": [{{"role": "user", "content": "Go on"}}]}}).encode()
url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {{"Content-Type": "application/json"}}
try:
    for _ in range(30):
        urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
except OSError as refusal:
    print(refusal)
"""


async def test_prices_of_zero_do_not_undo_a_policys_maximum_on_dollars(start, tmp_path):
    async with MockProvider() as mock:
        mock.default = Turn(output=1000)
        openai = next(entry for entry in mock.entries(prices=[FREE]) if entry["api"] == "OpenAI")
        spender = manifest(agent={"command": [sys.executable, "-S", "-c", SPENDER]}, modelProviders=[openai])
        file = write_manifest(tmp_path / "run.yaml", spender, policy(max={"budget": {"costUSD": 0.05}}))
        run = start(file=file, env={"KEY": KEY})
        assert await run.exit_code() == 124

    assert run.status()["reason"] == "CostExhausted"
    assert 0.03 < mock.cost_usd <= 0.05 and run.status()["usage"]["costUSD"] == float(mock.cost_usd)
