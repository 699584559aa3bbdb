"""Scripts that stand for agents and tool servers, in a pod or under `curfew run`. Each stands alone."""

from pathlib import Path

FOLDER = Path(__file__).parent


def python(file: str, *args: str, escaped: bool = True) -> list[str]:
    """A command that runs a script of this folder, which no image has; `escaped` for a kubelet."""
    words = "python", "-c", (FOLDER / file).read_text(), *args
    return [word.replace("$", "$$") if escaped else word for word in words]
