"""An agent's settings are layers, from its shell, its files and its flags. The last layer that has a setting wins."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import PurePath
from typing import Any, ClassVar

from curfew.rules.agents.setup import Credential, ReadFile, Setup

IN_THE_SHELL, IN_THE_COMMAND = "the agent's environment", "the agent's command"

# Where some settings were found, and their tree.
Layer = tuple[str, object]


@dataclass(frozen=True)
class Invocation:
    """How the agent is about to be started."""

    command: Sequence[str]
    env: Mapping[str, str]
    folder: PurePath


@dataclass(frozen=True)
class Setting:
    name: str
    place: str
    value: Any

    def __str__(self) -> str:
        """Without its value, which may be a secret."""
        return f"{self.name} in {self.place}"


class Settings(ABC):
    """Give `read` the text of those `paths` that exist, and then `find` what the agent will use."""

    program: ClassVar[str]
    # Words that show that it is given a task, and not something like `--version`.
    headless_words: ClassVar[frozenset[str]]

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        command = invocation.command
        # It may come after another program, such as `timeout`. Inside a script its flags cannot be seen.
        self.position = next((at for at, word in enumerate(command) if PurePath(word).name == self.program), None)
        after = () if self.position is None else command[self.position + 1 :]
        self.arguments = list(takewhile(lambda word: word != "--", after))
        self._layers: list[Layer] = []

    @abstractmethod
    def paths(self) -> Iterable[PurePath]:
        """The files that the agent reads, the weakest first."""

    @abstractmethod
    def parse(self, text: str) -> object:
        """Raises ValueError."""

    @abstractmethod
    def setup(self, read: ReadFile) -> Setup:
        """On a laptop, after `read`. It may look at more files, such as a login's. Raises Unmeterable."""

    @abstractmethod
    def resuming(self, arguments: list[str], session: str, prompt: str, task_at: int | None) -> list[str]:
        """The arguments that make it go on with a conversation. `task_at` is the one that has its first prompt."""

    def resumed(self, session: str, prompt: str, is_task: Callable[[str], bool]) -> list[str]:
        """The whole command, where the agent is a word of it."""
        assert self.position is not None
        command, start = list(self.invocation.command), self.position + 1
        # With a dash first, it would be taken for an option.
        prompt = f" {prompt}" if prompt.startswith("-") else prompt
        return command[:start] + self.resuming(command[start:], session, prompt, self.task_at(is_task))

    def task_at(self, is_task: Callable[[str], bool]) -> int | None:
        arguments = self.invocation.command[(self.position or 0) + 1 :]
        return next((at for at, word in enumerate(arguments) if is_task(word.removeprefix("--prompt="))), None)

    def flags(self) -> Iterable[Layer]:
        return ()

    def read(self, texts: Mapping[PurePath, str]) -> None:
        files = [(str(path), self._tree(texts[path])) for path in self.paths() if path in texts]
        self._layers = [(IN_THE_SHELL, {"env": dict(self.invocation.env)}), *files, *self.flags()]

    def problem_with(self, text: str) -> str | None:
        try:
            if text := text.removeprefix("\ufeff").strip():
                self.parse(text)
        except (ValueError, RecursionError) as error:
            return str(error)
        return None

    def find(self, *keys: str) -> Setting | None:
        """Variables are under `env`."""
        return next(self.find_all(*keys), None)

    def find_all(self, *keys: str) -> Iterator[Setting]:
        """The strongest first."""
        for place, value in reversed(self._layers):
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                yield Setting(".".join(keys[1:] if place == IN_THE_SHELL else keys), place, value)

    def variable(self, *names: str) -> str:
        """The value of the first that has one."""
        found = (self.find("env", name) for name in names)
        return next(filter(None, (str(one.value).strip() for one in found if one)), "")

    def credential(self, name: str, *, is_bearer: bool = False) -> Credential | None:
        return Credential(name, value, is_bearer) if (value := self.variable(name)) else None

    def option(self, *names: str) -> list[str]:
        """The values of a flag that takes one, however it is spelled."""
        values = []
        for word, following in pairwise([*self.arguments, ""]):
            name, equals, value = word.partition("=")
            if name in names:
                values.append(value if equals else following)
            elif word[:2] in names:
                values.append(word[2:])
        return values

    def has_flag(self, name: str) -> bool:
        return any(word.partition("=")[0] == name for word in self.arguments)

    def home(self, variable: str, default: str) -> PurePath | None:
        """The folder that a variable names, or else this one in the user's home."""
        env, folder = self.invocation.env, self.invocation.folder
        if env.get(variable):
            return folder / env[variable]
        return folder / env["HOME"] / default if env.get("HOME") else None

    def _json(self, read: ReadFile, path: PurePath | None) -> dict[str, Any]:
        """What a file of the agent's own holds."""
        try:
            tree = json.loads((path and read(path)) or "{}")
        except (ValueError, RecursionError):
            return {}
        return tree if isinstance(tree, dict) else {}

    def _tree(self, text: str) -> object:
        try:
            return self.parse(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return None  # The agent skips it too, or says what is wrong with it.


def without_flags(words: Sequence[str], names: Collection[str], with_values: Collection[str], keep: str) -> list[str]:
    """A value may be optional, so `keep` is never taken for one."""
    return [
        word
        for before, word in pairwise(["", *words])
        if word == keep
        or not (
            word.partition("=")[0] in (*names, *with_values) or (before in with_values and not word.startswith("-"))
        )
    ]
