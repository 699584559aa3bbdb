"""Finds the cluster as kubectl does: a kubeconfig, else the pod's service account."""

import os
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

import aiohttp
import yaml
from kubernetes.aio import client, config
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from curfew.kube.errors import KubeError
from curfew.kube.kubeconfig import Kubeconfig
from curfew.proxies import proxy_for

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

Middleware = Callable[[aiohttp.ClientRequest, aiohttp.ClientHandlerType], Awaitable[aiohttp.ClientResponse]]


class Login:
    def __init__(self, context: str | None) -> None:
        self._context = context
        self._settings = client.Configuration()
        # Python 3.13 wants extensions that the CA of an older cluster lacks, and kubectl does not.
        self._settings.disable_strict_ssl_verification = True
        self._impersonation: list[tuple[str, str]] = []
        # Where objects go that name no namespace.
        self.namespace = "default"

    @property
    def server(self) -> str:
        return str(self._settings.host).rstrip("/")

    async def load(self) -> None:
        files = os.environ.get("KUBECONFIG") or "~/.kube/config"
        try:
            if any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
                kubeconfig = Kubeconfig(files, self._context)
                await kubeconfig.load_and_set(self._settings)  # type: ignore[no-untyped-call]
                self.namespace, self._impersonation = kubeconfig.namespace, kubeconfig.impersonation()
                self._settings.proxy = self._settings.proxy or str(proxy_for(URL(self.server)) or "") or None
            elif "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(self._settings)  # type: ignore[no-untyped-call]
                self.namespace = _POD_NAMESPACE.read_text().strip()
            else:
                raise KubeError(f"no cluster: {files} does not exist, and this is no pod; set KUBECONFIG")
        except (config.ConfigException, OSError, yaml.YAMLError) as error:
            raise KubeError(f"cannot log in to the cluster: {str(error).splitlines()[0]}") from error
        except (TypeError, KeyError) as error:
            raise KubeError(f"cannot log in to the cluster: {files} is no kubeconfig") from error
        if str(self._settings.proxy).lower().startswith("socks"):
            raise KubeError(
                "the cluster's proxy is a SOCKS proxy, and Curfew needs an http:// or https:// one. Or run "
                "`kubectl proxy`, and use a kubeconfig whose server is the address that it prints"
            )

    def session(self, *middlewares: Middleware) -> aiohttp.ClientSession:
        """A session whose requests are signed with the current token."""
        tls = RESTClientObject(self._settings).ssl_context
        return aiohttp.ClientSession(
            # Connections are kept for long, so that a stop seldom waits for a TLS handshake.
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=75),
            headers=[("User-Agent", f"curfew/{version('curfew')}"), *self._impersonation],
            proxy=self._settings.proxy,
            middlewares=(*middlewares, self._sign),
        )

    async def _sign(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        request.server_hostname = self._settings.tls_server_name
        response = await send(await self._with_token(request))
        if response.status != HTTPStatus.UNAUTHORIZED:
            return response
        # The token of a credential plugin expires, and only loading again gets another.
        response.release()
        await self.load()
        return await send(await self._with_token(request))

    async def _with_token(self, request: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        if token := await self._settings.get_api_key_with_prefix("BearerToken"):
            request.headers["Authorization"] = token.strip()
        return request
