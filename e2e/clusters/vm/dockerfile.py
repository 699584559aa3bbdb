"""Builds a Dockerfile with chroot alone, so the guest runs the real image with no engine at hand.

It knows only the instructions that the project uses, and refuses any other. `buildah.py` checks
it against a real builder.
"""

import hashlib
import io
import json
import os
import shutil
import tarfile
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from e2e.clusters.vm.debian import run


def _survey(root: Path) -> dict[str, tuple[int, int]]:
    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files)
    return {str(path.relative_to(root)): ((stat := path.lstat()).st_size, stat.st_mtime_ns) for path in paths}


@dataclass
class Image:
    root: Path
    env: dict[str, str] = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"})
    user: str = ""
    entry_point: list[str] = field(default_factory=list)
    parent: "Image | None" = None

    def layers(self) -> list["Image"]:
        return [*(self.parent.layers() if self.parent else []), self]

    def write_layer(self, path: Path) -> None:
        mine, inherited = _survey(self.root), _survey(self.parent.root) if self.parent else {}
        if removed := inherited.keys() - mine.keys():
            raise ValueError(f"This builder cannot remove a base image's files, such as {min(removed)}")
        with tarfile.open(path, "w") as layer:
            for name in sorted(name for name in mine if mine[name] != inherited.get(name)):
                layer.add(self.root / name, name, recursive=False)


def build(
    dockerfile: Path, context: Path, images: dict[str, Image], arguments: dict[str, str], work: Path, lend: Path
) -> Image:
    """`images` are those that FROM may name. RUN sees the folder `lend` at /mnt/lent, which is in no layer."""
    images, scope, outer = dict(images), {}, None
    for line in dockerfile.read_text().replace("\\\n", "").splitlines():
        instruction, _, rest = line.partition(" ")
        match instruction, Template(rest).safe_substitute(scope if outer is None else outer).split():
            case "" | "#", _:
                pass
            case "ARG", _:
                name, _, default = rest.partition("=")
                scope[name] = arguments.get(name, default)
            case "FROM", [base, *alias]:
                outer, scope, parent = scope if outer is None else outer, {}, images[base]
                image = Image(
                    Path(tempfile.mkdtemp(dir=work)), dict(parent.env), parent.user, parent.entry_point, parent
                )
                run("cp", "--archive", f"{parent.root}/.", image.root)
                images |= dict.fromkeys(alias[1:], image)
            case "RUN", _ if image.user in {"", "0"}:
                shutil.copytree(lend, image.root / "mnt/lent")
                run(shutil.which("chroot"), image.root, "/bin/sh", "-c", rest, env=scope | image.env)
                shutil.rmtree(image.root / "mnt/lent")
            case "COPY", [source, target]:
                run("cp", "--archive", "--no-target-directory", context / source, f"{image.root}{target}")
            case "COPY", [stage, source, target] if stage.startswith("--from="):
                origin = images[stage.removeprefix("--from=")].root
                run("cp", "--archive", "--no-target-directory", f"{origin}{source}", f"{image.root}{target}")
            case "ENV", _ if not set(rest) & set("$\"'"):
                image.env |= dict(pair.split("=", 1) for pair in rest.split())
            case "USER", [user]:
                image.user = user
            case "ENTRYPOINT", _:
                image.entry_point = json.loads(rest)
            case _:
                raise ValueError(f"{dockerfile} has a line that this builder does not know: {line}")
    return image


def save(images: dict[str, Image], path: Path) -> None:
    """Writes the images, by tag, as `docker save` would. They share their common layers."""
    digests: dict[Path, str] = {}
    manifest = []
    with tarfile.open(path, "w") as archive:

        def add_json(name: str, value: object) -> None:
            entry, data = tarfile.TarInfo(name), json.dumps(value).encode()
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))

        for number, (tag, image) in enumerate(images.items()):
            for layer in image.layers():
                if layer.root not in digests:
                    with tempfile.NamedTemporaryFile(dir=path.parent) as file:
                        layer.write_layer(Path(file.name))
                        digests[layer.root] = hashlib.file_digest(file, "sha256").hexdigest()
                        archive.add(file.name, f"{digests[layer.root]}.tar")
            layers = [digests[layer.root] for layer in image.layers()]
            env = [f"{name}={value}" for name, value in image.env.items()]
            config = {
                "architecture": "amd64",
                "os": "linux",
                "config": {"Env": env, "User": image.user, "Entrypoint": image.entry_point},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in layers]},
            }
            add_json(f"{number}.json", config)
            manifest.append({"Config": f"{number}.json", "RepoTags": [tag], "Layers": [f"{d}.tar" for d in layers]})
        add_json("manifest.json", manifest)
