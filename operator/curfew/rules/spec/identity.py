"""Workload identity: what each cloud is asked for a credential, and how the pod's token is kept from the agent."""

from collections.abc import Iterator
from typing import Any

from curfew.api.resources.providers import Anthropic, Aws, Azure, Google, ModelProvider
from curfew.api.resources.run import RunSpec
from curfew.api.wire.plan import Cloud, IdentityPlan, Plan
from curfew.rules.spec.limits import Rejection

_STS_AUDIENCE, _POD_IDENTITY_AUDIENCE = "sts.amazonaws.com", "pods.eks.amazonaws.com"
_POD_IDENTITY_AGENT = "http://169.254.170.23/v1/credentials"
# Its sidecar gives a token to any container of the pod that asks.
_AZURE_PROXY = "azure.workload.identity/inject-proxy-sidecar"


def plan_identity(provider: ModelProvider, url: str, *, in_pod: bool) -> IdentityPlan | None:
    """None also where the gateway signs with keys, or with the profile of a laptop's user."""
    if (aws := provider.aws) and (aws.role_arn or (in_pod and not aws.access_key_id)):
        return _aws(aws)
    if provider.google:
        return _google(provider.google)
    if provider.azure:
        return _azure(provider.azure)
    return _anthropic(provider.anthropic, url) if provider.anthropic else None


def _aws(aws: Aws) -> IdentityPlan:
    if not aws.role_arn:
        return IdentityPlan(
            cloud=Cloud.AWS, audience=_POD_IDENTITY_AUDIENCE, token_url=aws.token_url or _POD_IDENTITY_AGENT
        )
    return IdentityPlan(
        cloud=Cloud.AWS,
        audience=_STS_AUDIENCE,
        token_url=aws.token_url or f"https://sts.{aws.region}.amazonaws.com",
        parameters={"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": aws.role_arn},
    )


def _google(google: Google) -> IdentityPlan:
    iam, account = (google.iam_url or "https://iamcredentials.googleapis.com").rstrip("/"), google.service_account
    return IdentityPlan(
        cloud=Cloud.GOOGLE,
        audience=google.audience,
        token_url=google.token_url or "https://sts.googleapis.com/v1/token",
        parameters={
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "audience": google.audience,
            "scope": "https://www.googleapis.com/auth/cloud-platform",
            "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        },
        impersonation_url=account and f"{iam}/v1/projects/-/serviceAccounts/{account}:generateAccessToken",
    )


def _azure(azure: Azure) -> IdentityPlan:
    return IdentityPlan(
        cloud=Cloud.AZURE,
        audience="api://AzureADTokenExchange",
        token_url=azure.token_url or f"https://login.microsoftonline.com/{azure.tenant_id}/oauth2/v2.0/token",
        parameters={
            "grant_type": "client_credentials",
            "client_id": azure.client_id,
            "scope": azure.scope or "https://cognitiveservices.azure.com/.default",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        },
    )


def _anthropic(anthropic: Anthropic, url: str) -> IdentityPlan:
    return IdentityPlan(
        cloud=Cloud.ANTHROPIC,
        audience="https://api.anthropic.com",
        token_url=f"{url.partition('?')[0].rstrip('/').removesuffix('/v1')}/v1/oauth/token",
        parameters={
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            **{name: value for name, value in anthropic if value},
        },
    )


def check_identities(spec: RunSpec, plan: Plan, *, in_pod: bool) -> None:
    """Raises Rejection."""
    for index, provider in enumerate(plan.providers):
        if not (identity := provider.identity):
            continue
        field = f"spec.modelProviders[{index}].{identity.cloud}"
        if not in_pod:
            advice = "leave out roleARN to use your own profile" if provider.aws else "use apiKey here"
            raise Rejection(f"{field}: needs the token that a cluster gives to a pod; {advice}, or use `curfew submit`")
        if identity.is_from_the_node and plan.network is not None:
            raise Rejection(
                f"{field}.roleARN: is needed with spec.network, since a fenced pod cannot reach EKS Pod Identity"
            )
        for way, what, advice in _ways_to_the_token(spec, identity):
            raise Rejection(f"{way}: {what}, and {field} needs that identity to be the gateway's alone; {advice}")


def _ways_to_the_token(spec: RunSpec, identity: IdentityPlan) -> Iterator[tuple[str, str, str]]:
    """Each as its field, what it does, and what to do about it."""
    template = spec.template.as_json()
    pod, path = template["spec"], "spec.template.spec"
    # Whoever has one for the API server may be able to ask that for any other, and some clouds take it as it is.
    if pod.get("automountServiceAccountToken"):
        yield f"{path}.automountServiceAccountToken", "gives the agent the service account's token", "remove it"
    for index, volume in enumerate(pod.get("volumes", ())):
        for audience in _audiences_in(volume):
            if not audience or _is_alike(audience, identity):
                what = f"the volume {volume['name']} holds the pod's token for {audience or 'the API server'}"
                yield f"{path}.volumes[{index}]", what, "remove it"
    declared = {volume["name"] for volume in pod.get("volumes", ())}
    for field, name in _mounts(spec):
        if name not in declared:
            yield field, f"mounts {name}, which a cloud's webhook may add with a token in it", "declare that volume"
    for index, server in enumerate(spec.tool_servers):
        if server.stdio and not server.stdio.image:
            yield f"spec.toolServers[{index}].stdio", "would run beside the gateway's token", "give it an image"
    if identity.cloud is Cloud.AZURE and _AZURE_PROXY in template.get("metadata", {}).get("annotations", {}):
        yield "spec.template.metadata.annotations", f"{_AZURE_PROXY} serves tokens to the agent", "remove it"


def _is_alike(audience: str, identity: IdentityPlan) -> bool:
    """A role at AWS may trust both audiences, and Google takes its own with or without a scheme."""
    ours = (_STS_AUDIENCE, _POD_IDENTITY_AUDIENCE) if identity.cloud is Cloud.AWS else (identity.audience,)
    return any(
        one.removeprefix("https:").lower() == audience.removeprefix("https:").rstrip("/").lower() for one in ours
    )


def _audiences_in(node: Any) -> Iterator[str]:
    """Nothing has checked a volume's shape yet."""
    if isinstance(node, dict) and isinstance(token := node.get("serviceAccountToken"), dict):
        yield str(token.get("audience") or "")
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _audiences_in(inner)


def _mounts(spec: RunSpec) -> Iterator[tuple[str, str]]:
    for field, container in spec.template.containers_by_field():
        yield from ((f"{field}.volumeMounts", mount.name) for mount in container.volume_mounts or ())
    for index, server in enumerate(spec.tool_servers):
        field = f"spec.toolServers[{index}].stdio.volumeMounts"
        yield from ((field, mount.name) for mount in (server.stdio.volume_mounts if server.stdio else ()))
