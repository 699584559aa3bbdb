"""The clouds' own libraries at the mock token services, and a user's AWS profile, both sealed off."""

import json
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from e2e.interop.sealed import sealed
from tests.support.manifests import CURFEW, manifest, write_manifest
from tests.support.provider import BEDROCK, KEY, MockProvider
from tests.support.provider.credentials import AWS_KEY_ID, AWS_SESSION, REGION
from tests.support.provider.token_services import ACCOUNT, ORGANIZATION, POOL, ROLE, RULE, TokenServices

PORT = 8000
URL = f"http://127.0.0.1:{PORT}"
PROFILE = (
    f"[work]\naws_access_key_id = {AWS_KEY_ID}\naws_secret_access_key = {KEY}\naws_session_token = {AWS_SESSION}\n"
)
AGENT = f"""
import os, urllib.error, urllib.parse, urllib.request
url = os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] + "/model/" + urllib.parse.quote("{BEDROCK}", safe="")
try: print(urllib.request.urlopen(url + "/converse", b'{{"messages": []}}').status)
except urllib.error.HTTPError as error: print(error.status)
"""


async def output_of(command, handler, home, **env):
    env |= {"HOME": str(home), "PATH": "/usr/bin:/bin", "AWS_EC2_METADATA_DISABLED": "true"}
    async with sealed(command, {PORT: handler}, env=env, cwd=home, stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as running:
        stdout, stderr = await running.process.communicate()
    assert running.process.returncode == 0, stderr.decode()
    return stdout.decode(), stderr.decode()


async def test_the_mock_token_services_serve_the_clouds_own_libraries(tmp_path):
    """So what the gateway's tests prove against those services is what these libraries do."""

    async def verify(token, audience):
        return token == audience

    services = TokenServices(mock := MockProvider(), verify, subject=True)
    program = Path(__file__).parent / "clients/token_exchanges.py"

    stdout, _ = await output_of(
        [sys.executable, program, URL, ROLE, POOL, ACCOUNT, ORGANIZATION, RULE], services.handle, tmp_path
    )

    role, node, pool, account, claude = (mock.issued[token] for token in stdout.split())
    assert role.key_id and node.key_id and not pool.account and account.account == ACCOUNT and claude.beta


async def run_on_bedrock(home, mock, **env):
    provider = {"name": "bedrock", "api": "Bedrock", "url": URL, "aws": {"region": REGION}}
    file = write_manifest(home / "run.yaml", manifest(modelProviders=[provider], budget={"costUSD": 5}))
    command = [*CURFEW, "run", file, "--status", home / "status", "--", sys.executable, "-c", AGENT]
    return *await output_of(command, mock.handle, home, **env), json.loads((home / "status").read_text())


async def test_on_a_laptop_a_region_alone_signs_with_the_users_profile(tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(PROFILE)

    stdout, stderr, status = await run_on_bedrock(tmp_path, mock := MockProvider(), AWS_PROFILE="work")

    assert stdout == "200\n" and "signed with your AWS profile" in stderr
    assert status["usage"]["costUSD"] == pytest.approx(float(mock.cost_usd)) and mock.cost_usd


@pytest.mark.parametrize(
    ("env", "told"), [({}, "sign in, or set AWS_PROFILE"), ({"AWS_PROFILE": "wrok"}, "(wrok) could not be found")]
)
async def test_with_no_such_profile_calls_fail_free_and_say_why(tmp_path, env, told):
    stdout, stderr, status = await run_on_bedrock(tmp_path, mock := MockProvider(), **env)

    assert stdout == "502\n" and told in stderr and told in status["warnings"][0]["message"]
    assert not mock.received and not status["usage"].get("costUSD")
