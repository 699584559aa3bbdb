"""Hosts and addresses that a glob never stands for."""

import re
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_MODEL_HOSTS = (
    *("api.anthropic.com", "api.openai.com", "*.api.openai.com", "chatgpt.com"),
    *("*.openai.azure.com", "*.cognitiveservices.azure.com", "*.ai.azure.com", "*.api.cognitive.microsoft.com"),
    *("generativelanguage.googleapis.com", "*aiplatform.googleapis.com", "aiplatform.*.rep.googleapis.com"),
    *("cloudcode-pa.googleapis.com", "bedrock*runtime*.amazonaws.com", "bedrock*.api.aws"),
    *("api.cerebras.ai", "api.cohere.ai", "api.cohere.com", "api.deepseek.com", "api.fireworks.ai", "api.groq.com"),
    *("api.mistral.ai", "api.perplexity.ai", "api.together.ai", "api.together.xyz", "api.x.ai", "openrouter.ai"),
    *("router.huggingface.co", "ai-gateway.vercel.sh", "gateway.ai.cloudflare.com", "models.github.ai"),
    "*.githubcopilot.com",
)
# A resolver takes `2130706433` and `0x7f.1` for addresses too.
_ADDRESS = re.compile(r".*:.*|(.*\.)?(\d+|0x[0-9a-f]*)")
# The last 32 bits of these are an IPv4 address: mapped, compatible, and behind NAT64.
_CARRYING_IPV4 = tuple(map(ip_network, ("::ffff:0:0/96", "::/96", "64:ff9b::/96")))
# Azure's own service for each machine has a public address.
_AZURE_HOST = IPv4Address("168.63.129.16")


def is_model_host(host: str) -> bool:
    return any(fnmatchcase(host, pattern) for pattern in _MODEL_HOSTS)


def is_address(host: str) -> bool:
    return bool(_ADDRESS.fullmatch(host))


def is_public(resolved: str) -> bool:
    address = ip_address(resolved.partition("%")[0])
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRYING_IPV4):
            address = IPv4Address(address.packed[-4:])
        elif address.sixtofour or address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast and address != _AZURE_HOST
