"""What a pod draws from the API: its own fields, Secrets and ConfigMaps, as values and as volumes."""

import base64
import re
import shutil
import tempfile
from functools import reduce
from pathlib import Path

from e2e.clusters.api import Object

GO_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))


class Missing(Exception):
    """The pod needs something that is not there, and waits for it."""


class Stores:
    """Every Secret and ConfigMap of the cluster."""

    def __init__(self) -> None:
        self._data: dict[tuple[str, str, str], dict[str, bytes]] = {}

    def put(self, kind: str, item: Object) -> None:
        plain, encoded = ({}, item.get("data")) if kind == "secret" else (item.get("data"), item.get("binaryData"))
        data = {key: text.encode() for key, text in (plain or {}).items()}
        data |= {key: base64.b64decode(text) for key, text in (encoded or {}).items()}
        self._data[kind, item["metadata"]["namespace"], item["metadata"]["name"]] = data

    def drop(self, kind: str, item: Object) -> None:
        self._data.pop((kind, item["metadata"]["namespace"], item["metadata"]["name"]), None)

    def read(self, kind: str, namespace: str, source: Object, keys: list[str]) -> dict[str, bytes]:
        """These keys of the object that `source` names; with no keys, all that it has."""
        name = source.get("name") or source["secretName"]
        data = self._data.get((kind, namespace, name))
        if not source.get("optional"):
            if data is None:
                raise Missing(f'{kind.lower()} "{name}" not found')
            if absent := [key for key in keys if key not in data]:
                raise Missing(f"couldn't find key {absent[0]} in {kind[0].upper()}{kind[1:]} {namespace}/{name}")
        return {key: value for key, value in (data or {}).items() if key in keys or not keys}


def go_quote(text: str) -> str:
    def escape(char: str) -> str:
        code = ord(char)
        if char in GO_ESCAPES:
            return "\\" + GO_ESCAPES[char]
        if char.isprintable():
            return char
        return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"

    return f'"{"".join(map(escape, text))}"'


def field(pod: Object, path: str) -> str:
    if entry := re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path):
        return pod["metadata"].get(entry[1], {}).get(entry[2], "")
    value = reduce(lambda parent, key: parent.get(key, {}), path.split("."), pod)
    if isinstance(value, dict):
        return "\n".join(f"{key}={go_quote(text)}" for key, text in sorted(value.items()))
    return value


def files(volume: Object, pod: Object, stores: Stores, tokens: dict[str, str]) -> dict[str, bytes]:
    """What a volume, or one source of a projected volume, holds now. `tokens` go by their audience."""
    for kind in volume.keys() & {"secret", "configMap"}:
        items = volume[kind].get("items", [])
        data = stores.read(kind, pod["metadata"]["namespace"], volume[kind], [item["key"] for item in items])
        return {item["path"]: data[item["key"]] for item in items if item["key"] in data} if items else data
    match volume:
        case {"downwardAPI": {"items": items}}:
            return {item["path"]: field(pod, item["fieldRef"]["fieldPath"]).encode() for item in items}
        case {"serviceAccountToken": {"path": path} as wanted}:
            return {path: tokens[wanted.get("audience", "")].encode()}
        case {"projected": {"sources": sources}}:
            return {path: data for part in sources for path, data in files(part, pod, stores, tokens).items()}
    raise Missing(f"the stand-in has no such volume: {volume}")


def swap_in(folder: Path, contents: dict[str, bytes]) -> None:
    """Replaces all of a volume's files at once, behind a `..data` link, as the kubelet does."""
    current = folder / "..data"
    old = current.resolve() if current.exists() else None
    new = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for path, data in contents.items():
        (new / path).parent.mkdir(parents=True, exist_ok=True)
        (new / path).write_bytes(data)
    (folder / "..data_tmp").symlink_to(new.name)
    (folder / "..data_tmp").replace(current)
    wanted = {entry.name for entry in new.iterdir()}
    shown = {entry.name for entry in folder.iterdir() if entry.is_symlink()} - {current.name}
    for name in wanted - shown:
        (folder / name).symlink_to(f"..data/{name}")
    for name in shown - wanted:
        (folder / name).unlink()
    if old:
        shutil.rmtree(old)
