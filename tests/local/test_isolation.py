"""What a local agent can find of the keys that its gateway holds."""

import json
import os
import shutil

import pytest

from tests.support.manifests import from_secret

KEY = "a-made-up-key-for-one-test"
KEYED = {"headers": [{"name": "X-Key", "valueFrom": from_secret("crm", "CRM_KEY")}]}
# Has the key in its own environment, and stays.
SHELL = ["bash", "-c", '"$@"; exit $?', "bash"]
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
# A user that is not mapped can make no namespace.
WITH_NO_RIGHT_TO_NAMESPACES = ["unshare", "--user"]
# Looks only at its own run: its ancestors up to the test, their children, and the run's folders.
SEARCH = f"""
from pathlib import Path
def read(path):
    try: return path.read_bytes()
    except OSError: return b""
call()
parent, pids = os.getppid(), set()
while parent not in (0, {os.getpid()}):
    pids |= {{parent, *map(int, read(Path(f"/proc/{{parent}}/task/{{parent}}/children")).split())}}
    parent = int(read(Path(f"/proc/{{parent}}/stat")).rpartition(b")")[2].split()[1])
folders = *Path(os.environ["TMPDIR"]).glob("curfew-*"), Path(os.environ["XDG_STATE_HOME"])
files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
places = [*files, *(Path(f"/proc/{{pid}}/{{name}}") for pid in pids for name in ("environ", "cmdline"))]
print(json.dumps({{
    "found": [str(path) for path in places if {KEY[::-1].encode()!r}[::-1] in read(path)],
    "files": [path.name for path in files],
    "processes": sum(name.isdigit() for name in os.listdir("/proc")),
    "user": os.getuid(),
}}))
"""


async def search(start, server, *options, under):
    server.answer_at_once()
    run = start(SEARCH, *options, http=KEYED, env={"CRM_KEY": KEY, "A_COPY": KEY}, under=under)
    assert await run.exit_code() == 0, run.read("err")
    assert server.heard[0].headers["X-Key"] == KEY
    return run, json.loads(run.read("out"))


@pytest.mark.parametrize(("under", "user"), [(SHELL, os.getuid()), ([*AS_A_USER, *SHELL], 1000)])
async def test_the_agent_sees_neither_other_processes_nor_its_gateways_files(start, server, under, user):
    run, seen = await search(start, server, under=under)
    assert seen == {"found": [], "files": [], "processes": 2, "user": user}
    assert "namespaces" not in run.read("err")


async def test_with_no_namespaces_only_the_users_shell_shows_the_key(start, server):
    run, seen = await search(start, server, "--no-namespaces", under=[*AS_A_USER, *SHELL])
    assert seen["found"] == [f"/proc/{run.process.pid}/environ"]
    assert "journal" in seen["files"]


async def test_a_system_that_allows_no_namespaces_is_told_what_it_lacks_and_runs_the_agent(start, server):
    run, seen = await search(start, server, under=WITH_NO_RIGHT_TO_NAMESPACES)
    assert "the agent gets no namespaces of its own (unshare: Operation not permitted)" in run.read("err")
    assert seen["found"] == []


async def test_the_agent_can_make_a_sandbox_of_its_own(start):
    run = start(None, "--", "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "true", under=AS_A_USER)
    assert await run.exit_code() == 0, run.read("err")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has rights to other users' files")
async def test_root_keeps_its_rights_to_other_users_files(start, tmp_path):
    (tmp_path / "theirs").mkdir(0o700)
    os.chown(tmp_path / "theirs", 1234, 1234)
    run = start(None, "--", "touch", tmp_path / "theirs/file")
    assert await run.exit_code() == 0, run.read("err")


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ssh"), reason="needs ssh, and root to give files away")
async def test_ssh_still_reads_the_files_that_the_systems_settings_include(start, tmp_path):
    (folder := tmp_path / "ssh").mkdir()
    settings = {"ssh_config": "Include *.conf", "a.conf": "Include /etc/ssh/deeper", "deeper": "Port 2222"}
    for name, text in settings.items():
        (folder / name).write_text(text)
        os.chown(folder / name, 1234, 1234)
    with_those_settings = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/ssh && exec "$@"', folder]
    # ssh wants a user that the system knows.
    as_daemon = ["unshare", "--map-user=1", "--map-group=1"]
    run = start(None, "--", "ssh", "-G", "127.0.0.1", under=[*with_those_settings, *as_daemon])

    assert await run.exit_code() == 0, run.read("err")
    assert "port 2222" in run.read("out")
