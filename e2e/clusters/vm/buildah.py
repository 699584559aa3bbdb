"""Builds the Dockerfile with buildah, in a guest with no network, and compares it with the lane's image.

Run it after changing the Dockerfile: python -m e2e.clusters.vm.buildah
"""

import json
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from e2e.clusters.vm import debian, dockerfile, images
from e2e.clusters.vm.guest import Guest
from tests.support.programs import REPO

# Every file's mode, owner and content. Bytecode holds its source's time or hash, so its name stands for it.
INVENTORY = (
    "{ find etc opt usr -printf '%p %m %U\\n'; find etc opt usr -type f ! -name '*.pyc' -exec md5sum {} +; }"
    " | grep -Ev 'etc/(hosts|hostname|resolv.conf)'"
)
SCRIPT = """
set -e
buildah pull docker-archive:/base.tar
buildah build --pull-never --network host --volume /wheels:/mnt/lent:ro {arguments} --tag built /context
buildah inspect --type image built >/built.json
container=$(buildah from --pull-never built)
buildah run --network host $container -- sh -c 'id -u && curfew gateway --help && /usr/local/bin/busybox true'
cd $(buildah mount $container)
{inventory} >/built.txt
sync
echo "buildah has finished"
"""


def differences(work: Path) -> list[str]:
    context = images.context(work)
    ours = images.curfew(context, work)
    dockerfile.save({images.BASE: images.base()}, work / "base.tar")
    arguments = shlex.join(f"--build-arg={name}={value}" for name, value in images.ARGUMENTS.items())
    files = {
        "/base.tar": work / "base.tar",
        "/wheels": images.wheels(),
        "/context": context,
        "/context/Dockerfile": REPO / "Dockerfile",
        "/context/.dockerignore": REPO / ".dockerignore",
    }
    script = SCRIPT.format(arguments=arguments, inventory=INVENTORY)
    with Guest(work, work / "guest.log", script, files, nic="none") as guest:
        guest.process.wait()
    console, finished, _ = guest.log.read_text(errors="replace").partition("buildah has finished")
    print(*(line for line in console.splitlines() if line.strip() and "\x1b" not in line), sep="\n")
    if not finished:
        raise SystemExit("buildah failed")

    def read(name: str) -> str:
        return debian.run("debugfs", "-R", f"cat {name}", guest.disk)

    def settings(user: str, entry_point: list[str], env: list[str]) -> set[str]:
        return {f"USER {user}", f"ENTRYPOINT {entry_point}", *env}

    config = json.loads(read("/built.json"))["OCIv1"]["config"]
    real = settings(config["User"], config["Entrypoint"], config["Env"]) | set(read("/built.txt").splitlines())
    lane = settings(ours.user, ours.entry_point, [f"{name}={value}" for name, value in ours.env.items()])
    lane |= set(debian.run("sh", "-c", INVENTORY, cwd=ours.root).splitlines())
    print(f"{len(real & lane)} settings, modes and checksums agree")
    return [f"{'buildah' if fact in real else 'the lane'} alone: {fact}" for fact in sorted(real ^ lane)]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    debian.prepare_host()
    with tempfile.TemporaryDirectory(dir=debian.FOLDER) as folder:
        sys.exit("\n".join(differences(Path(folder))) or None)
