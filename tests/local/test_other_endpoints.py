from tests.support.manifests import from_secret, manifest
from tests.support.provider import KEY, MockProvider

SCRIPT = """
for method, path in ("GET", "files"), ("DELETE", "files/f-1"), ("GET", "models"):
    try:
        request = urllib.request.Request(f"{os.environ['OPENAI_BASE_URL']}/{path}", method=method)
        print(urllib.request.urlopen(request).status)
    except urllib.error.HTTPError as error:
        print(error.status)
"""


async def test_by_default_an_agent_cannot_reach_the_accounts_files(start):
    async with MockProvider() as mock:
        provider = mock.entries(apiKey=from_secret("models", "MODEL_KEY"))[0]
        run = start(SCRIPT, file=manifest(modelProviders=[provider]), env={"MODEL_KEY": KEY})
        assert await run.exit_code() == 0
    assert run.read("out").split() == ["403", "403", "200"] and "otherEndpoints: Pass" in run.read("err")
    assert [one.path for one in mock.received] == ["/v1/models"]
