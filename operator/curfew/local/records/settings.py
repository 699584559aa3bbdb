"""The templates, policies and quotas in `$XDG_CONFIG_HOME/curfew`, which hold for all of a user's runs."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from curfew.api.resources.manifest import ManifestError, Manifests, read_manifests
from curfew.local.records.store import users_folder


def settings_folder() -> Path:
    return users_folder("XDG_CONFIG_HOME", "~/.config")


def settings_files() -> list[Path]:
    """An editor's lock file, or a copy's `._` file, has the same suffix."""
    found = (path for suffix in ("yaml", "yml") for path in settings_folder().glob(f"[!.]*.{suffix}"))
    return sorted(found)


def with_settings(given: Manifests) -> Manifests:
    """Of two with one name, a given template counts, but the user's own policy or quota. Raises ManifestError."""
    try:
        with ExitStack() as stack:
            own = read_manifests(stack.enter_context(path.open("rb")) for path in settings_files())
    except OSError as error:
        raise ManifestError(f"{error.filename}: {error.strerror}") from error
    limiting = {(one.kind, one.metadata.name): one.spec for one in (*own.policies, *own.quotas)}
    replaced = [
        f"{one.kind} {one.metadata.name} is also in {settings_folder()}, and that one holds"
        for one in (*given.policies, *given.quotas)
        if limiting.get((one.kind, one.metadata.name), one.spec) != one.spec
    ]
    return replace(
        given,
        templates=[*own.templates, *given.templates],
        policies=[*given.policies, *own.policies],
        quotas=[*given.quotas, *own.quotas],
        doubts=[*given.doubts, *own.doubts, *replaced],
    )
