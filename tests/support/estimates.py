"""A gateway's reading of a model request, with no network."""

import json

from curfew.gateway.models.estimate import Estimate
from curfew.gateway.models.prices import PriceList
from curfew.rules.bills.prompts import Prompts
from curfew.rules.dialects import dialect_of
from tests.support.manifests import plan

PLAN = plan(
    modelProviders=[
        {"name": api.lower(), "api": api, "url": "http://127.0.0.1"}
        for api in ("OpenAI", "Anthropic", "Gemini", "Bedrock")
    ]
)
DIALECTS = {provider.name: dialect_of(provider) for provider in PLAN.providers}
PRICES = {name: PriceList(dialect, PLAN) for name, dialect in DIALECTS.items()}
CHAT, RESPONSES, MESSAGES = "openai/v1/chat/completions", "openai/v1/responses", "anthropic/v1/messages"
GEMINI, CONVERSE = (
    "gemini/v1beta/models/gemini-2.5-flash:generateContent",
    "bedrock/model/amazon.nova-pro-v1:0/converse",
)


def estimate_of(path, request, prompts=None):
    provider, _, rest = path.partition("/")
    dialect = DIALECTS[provider]
    route = dialect.route("POST", rest)
    estimate = Estimate(route.endpoint, route, dialect.provider, PRICES[provider], prompts or Prompts())
    list(estimate.read(json.dumps(request).encode()))
    return estimate
