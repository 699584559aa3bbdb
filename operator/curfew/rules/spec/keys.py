"""Keeps keys from the agent: the gateway's Secrets always, and well-known model keys under a limit on models."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from curfew.api.codes import ModelAPI
from curfew.api.resources.providers import ModelProvider
from curfew.api.resources.run import GatewayOptions, RunSpec, SharedSpec
from curfew.api.text import printable
from curfew.api.wire.plan import Plan, SecretKey
from curfew.rules.agents import APIS
from curfew.rules.run.bypass import needs_every_model_call
from curfew.rules.spec.allow import allowed_models, url_matches
from curfew.rules.spec.credentials import secret_key
from curfew.rules.spec.environment import PLACEHOLDER_KEY, sdk_variables
from curfew.rules.spec.limits import Policies, Rejection
from curfew.rules.spec.planning import gateway_secrets
from curfew.rules.spec.providers import plan_provider

# Stand for the user's shell in a provider that is made from it. The second puts `Bearer` before the key.
SHELL_SECRET, SHELL_BEARER_SECRET = "curfew-shell", "curfew-shell-bearer"


class ModelKey(NamedTuple):
    provider: str
    api: ModelAPI
    # Where its clients read a base URL. With none they cannot be sent to the gateway unasked.
    url_variables: tuple[str, ...] = ()
    # None is the API's own. One with CAPITALS shows only the shape.
    url: str | None = None
    is_bearer: bool = False


_ANTHROPIC = ModelKey("anthropic", ModelAPI.ANTHROPIC, ("ANTHROPIC_BASE_URL",))
_OPENAI = ModelKey("openai", ModelAPI.OPENAI, ("OPENAI_BASE_URL", "OPENAI_API_BASE"))
_AZURE = ModelKey("azure", ModelAPI.OPENAI, ("AZURE_OPENAI_ENDPOINT",), "https://NAME.openai.azure.com")
_FOUNDRY = ModelKey(
    "foundry", ModelAPI.ANTHROPIC, ("ANTHROPIC_FOUNDRY_BASE_URL",), "https://NAME.services.ai.azure.com/anthropic"
)
_GEMINI = ModelKey("gemini", ModelAPI.GEMINI, ("GOOGLE_GEMINI_BASE_URL",))
_VERTEX = ModelKey("vertex", ModelAPI.GEMINI, ("GOOGLE_VERTEX_BASE_URL",), "https://aiplatform.googleapis.com")
_BEDROCK = ModelKey(
    "bedrock",
    ModelAPI.BEDROCK,
    ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"),
    "https://bedrock-runtime.REGION.amazonaws.com",
)

# By variable. Of two for one provider the first is used.
MODEL_KEYS = {
    "ANTHROPIC_AUTH_TOKEN": _ANTHROPIC._replace(is_bearer=True),
    "ANTHROPIC_API_KEY": _ANTHROPIC,
    "OPENAI_API_KEY": _OPENAI,
    "CODEX_API_KEY": _OPENAI,
    "AZURE_OPENAI_API_KEY": _AZURE,
    "GEMINI_API_KEY": _GEMINI,
    "GOOGLE_API_KEY": _GEMINI,
    "AWS_BEARER_TOKEN_BEDROCK": _BEDROCK,
    "GOOGLE_GENERATIVE_AI_API_KEY": _GEMINI._replace(url_variables=()),
    "ANTHROPIC_FOUNDRY_API_KEY": _FOUNDRY,
    "CEREBRAS_API_KEY": ModelKey("cerebras", ModelAPI.OPENAI, url="https://api.cerebras.ai/v1"),
    "DEEPSEEK_API_KEY": ModelKey("deepseek", ModelAPI.OPENAI, url="https://api.deepseek.com/v1"),
    "FIREWORKS_API_KEY": ModelKey("fireworks", ModelAPI.OPENAI, url="https://api.fireworks.ai/inference/v1"),
    "GROQ_API_KEY": ModelKey("groq", ModelAPI.OPENAI, url="https://api.groq.com/openai/v1"),
    "MISTRAL_API_KEY": ModelKey("mistral", ModelAPI.OPENAI, url="https://api.mistral.ai/v1"),
    "OPENROUTER_API_KEY": ModelKey("openrouter", ModelAPI.OPENAI, url="https://openrouter.ai/api/v1"),
    "TOGETHER_API_KEY": ModelKey("together", ModelAPI.OPENAI, url="https://api.together.xyz/v1"),
    "XAI_API_KEY": ModelKey("xai", ModelAPI.OPENAI, url="https://api.x.ai/v1"),
}


def withholds_model_keys(plan: Plan, policies: Policies) -> bool:
    """A policy's list of models counts even where the plan has no provider to carry it."""
    return needs_every_model_call(plan) or bool(allowed_models(policies))


def all_gateway_secrets(spec: SharedSpec, *, in_pod: bool) -> set[SecretKey]:
    """Those that it reads as files, and those of `gateway.env`."""
    sources = (variable.value_from for variable in (spec.gateway or GatewayOptions()).env)
    return gateway_secrets(spec, in_pod=in_pod) | {secret_key(source) for source in sources if source}


def keep_keys_from_the_agent(spec: RunSpec, plan: Plan, policies: Policies) -> None:
    """Raises Rejection."""
    names = {secret.name for secret in all_gateway_secrets(spec, in_pod=True)}
    for field, name in spec.template.secret_uses():
        if name in names:
            raise Rejection(
                f"{field}: the Secret {name} holds the gateway's credentials, with which the agent could go "
                "around the gateway; put what the agent needs in another Secret"
            )
    for field, variable, secret in _model_keys_in_the_pod(spec, plan) if withholds_model_keys(plan, policies) else ():
        raise Rejection(
            f"{field}: {variable} is a model key, and calls with it would go around the run's limits; "
            f"remove it, and {lines_to_write(variable, secret)}"
        )


def _model_keys_in_the_pod(spec: RunSpec, plan: Plan) -> Iterator[tuple[str, str, Mapping[str, str]]]:
    """The field, the key's well-known name, and its `secretKeyRef` if it has one."""
    replaced = sdk_variables(plan, "")
    for field, container in spec.template.containers_by_field():
        for position, variable in enumerate(container.env or ()):
            source = variable.as_json().get("valueFrom")
            secret = source.get("secretKeyRef") if isinstance(source, dict) else None
            secret = secret if isinstance(secret, dict) else {}
            known = next((name for name in (variable.name, str(secret.get("key"))) if name in MODEL_KEYS), None)
            # A reference, such as `$(OPENAI_API_KEY)`, only repeats a variable that is judged by itself.
            has_value = source or (variable.value and not variable.value.startswith(("$(", PLACEHOLDER_KEY)))
            if known and has_value and variable.name not in replaced:
                yield f"{field}.env[{position}]", known, secret


def lines_to_write(variable: str, secret: Mapping[str, str] | None = None) -> str:
    key, secret = MODEL_KEYS[variable], secret or {}
    source = f"{{secretKeyRef: {{name: {secret.get('name', key.provider)}, key: {secret.get('key', variable)}}}}}"
    url = f"url: {key.url}, " if key.url else ""
    credential = f"headers: [{{name: Authorization, valueFrom: {source}}}]" if key.is_bearer else f"apiKey: {source}"
    note = ", with `Bearer ` before the key in that Secret" if key.is_bearer else ""
    return printable(f"add to spec.modelProviders: {{name: {key.provider}, api: {key.api}, {url}{credential}}}{note}")


def masks(plan: Plan) -> dict[str, str]:
    """Variables that cover the model keys which a container's `envFrom` may bring, since nobody may look into it."""
    if not needs_every_model_call(plan):
        return {}
    covers, apis = dict.fromkeys(MODEL_KEYS, ""), {provider.api for provider in plan.providers}
    # The clients of these two would send even an empty token, in place of the credentials that the gateway expects.
    if ModelAPI.ANTHROPIC in apis:
        covers["ANTHROPIC_AUTH_TOKEN"] = PLACEHOLDER_KEY
    if ModelAPI.BEDROCK in apis:
        del covers["AWS_BEARER_TOKEN_BEDROCK"]
    return covers


def offered_by(shell: Mapping[str, str]) -> list[ModelProvider]:
    """The providers that its model keys stand for. Each names its variable, and does not hold the key."""
    made = (_provider(variable, MODEL_KEYS[variable], shell) for variable in model_keys_in(shell))
    return [provider for provider in made if provider]


def shell_source(variable: str, *, is_bearer: bool = False) -> dict[str, dict[str, str]]:
    return {"secretKeyRef": {"name": SHELL_BEARER_SECRET if is_bearer else SHELL_SECRET, "key": variable}}


def model_keys_in(shell: Mapping[str, str]) -> list[str]:
    return [variable for variable in MODEL_KEYS if shell.get(variable, "").strip()]


def _provider(variable: str, key: ModelKey, shell: Mapping[str, str]) -> ModelProvider | None:
    """None where its URL is unknown or is no URL, so that the key is never sent to the wrong place."""
    if key is _GEMINI and shell.get("GOOGLE_GENAI_USE_VERTEXAI", "").lower() in ("true", "1"):
        if variable != "GOOGLE_API_KEY":
            return None
        key = _VERTEX
    url = next(filter(None, (shell.get(name, "").strip() for name in key.url_variables)), key.url)
    if url == _BEDROCK.url and (region := shell.get("AWS_REGION") or shell.get("AWS_DEFAULT_REGION")):
        url = str(url).replace("REGION", region)
    if not key.url_variables or url in (_AZURE.url, _FOUNDRY.url, _BEDROCK.url):
        return None
    source = shell_source(variable, is_bearer=key.is_bearer)
    credential = {"headers": [{"name": "Authorization", "valueFrom": source}]} if key.is_bearer else {"apiKey": source}
    try:
        return ModelProvider.model_validate({"name": key.provider, "api": key.api, "url": url, **credential})
    except ValidationError:
        return None


def adopted(plan: Plan, offered: Sequence[ModelProvider], policies: Policies) -> list[ModelProvider]:
    """Those of the shell's providers that the run gets. They never take calls from one that the manifest names."""
    if not withholds_model_keys(plan, policies):
        return []
    names, apis = {provider.name for provider in plan.providers}, {provider.api for provider in plan.providers}
    if plan.agent and plan.agent.preset and apis.intersection(APIS[plan.agent.preset]):
        apis.update(APIS[plan.agent.preset])  # Claude Code can use either of its two.
    # Azure's clients have variables of their own, beside OpenAI's.
    has_azure = "AZURE_OPENAI_API_KEY" in sdk_variables(plan, "")
    taken = []
    for provider in offered:
        is_served = has_azure if provider.name == _AZURE.provider else provider.api in apis
        if not is_served and provider.name not in names and _is_allowed(provider, policies):
            taken.append(provider)
            apis.add(provider.api)
    return taken


def _is_allowed(provider: ModelProvider, policies: Policies) -> bool:
    url = plan_provider(provider, {}, has_preset=False, in_pod=False).url
    lists = (allow.provider_urls for _, allow in policies.allowlists() if allow.provider_urls is not None)
    return all(any(url_matches(pattern, url) for pattern in patterns) for patterns in lists)
