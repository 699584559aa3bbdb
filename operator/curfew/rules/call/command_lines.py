"""The commands of a shell line. Only a run that needs them imports this module, which loads a parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Words = list[str]

# Past these a line is only split at its punctuation, since parsing it would stall the clocks.
MAX_PARSED_BYTES, _MAX_DEPTH = 64 * 1024, 100
# How many of a command's words may come before the program that it runs, or before its subcommand.
_MAX_LEADING_WORDS = 12

_PARSER = Parser(Language(tree_sitter_bash.language()))
_SHELLS = {"bash", "dash", "sh", "zsh"}
_LAUNCHERS = {"builtin", "command", "doas", "env", "exec", "find", "flock", "ionice", "nice", "nohup", "setsid"}
_LAUNCHERS |= {"stdbuf", "sudo", "time", "timeout", "watch", "xargs"}
_ESCAPE, _ESCAPE_IN_QUOTES = re.compile(r"\\(.)"), re.compile(r'\\([$`"\\])')
_PUNCTUATION = re.compile("[;&|\n(){}`]")


@dataclass
class CommandLine:
    # Each command as it is written, less its quotes, its redirections and the variables before it.
    commands: list[str] = field(default_factory=list)
    # Those, and what else they may come to: `sudo git -C shop push` has `git push` among them.
    readings: set[str] = field(default_factory=set)
    # Whether it was parsed whole. If not, `commands` may lack some.
    is_understood: bool = True


def parse(text: str) -> CommandLine:
    line, scripts, bytes_left = CommandLine(), [text], MAX_PARSED_BYTES
    while scripts and line.is_understood:
        source = scripts.pop().encode(errors="replace")
        bytes_left -= len(source) + 1
        line.is_understood = bytes_left >= 0 and _read(source, line, scripts)
    if not line.is_understood:
        for part in set(_PUNCTUATION.split(re.sub(r"""["'\\]""", "", text))):
            # Any word may be the program, as after `then` or a variable.
            for launched in _launched(["env", *part.split()]):
                line.readings.update(_spellings(launched))
    return line


def _read(source: bytes, line: CommandLine, scripts: list[str]) -> bool:
    """Whether it was parsed whole. What it hands to another shell is added to `scripts`."""
    root = _PARSER.parse(source).root_node
    todo = [(root, 0)]
    while todo:
        node, depth = todo.pop()
        if depth > _MAX_DEPTH:
            return False
        if _is_only_text(node):
            continue
        if words := _words(node):
            line.commands.append(" ".join(words))
            for launched in _launched(words):
                line.readings.update(_spellings(launched))
                scripts += _scripts(launched, node)
        todo += ((child, depth + 1) for child in reversed(node.named_children))
    return not root.has_error


def _words(node: Node) -> Words:
    """Empty unless the node is a command."""
    if node.type in ("declaration_command", "unset_command", "test_command"):
        return _text(node).split()
    if node.type != "command":
        return []
    parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    for redirect in _redirects(node):
        # The grammar takes the words after a redirection for more of its targets.
        parts += redirect.children_by_field_name("destination")[1:]
    return [_unquoted(part) for part in parts]


def _redirects(command: Node) -> list[Node]:
    """The grammar gives those of a list's last command to the whole list."""
    node = command
    while (parent := node.parent) and parent.type in ("list", "pipeline") and parent.end_byte == command.end_byte:
        node = parent
    around = parent.children_by_field_name("redirect") if parent and parent.type == "redirected_statement" else []
    return [*command.children_by_field_name("redirect"), *around]


def _unquoted(node: Node) -> str:
    match node.type:
        case "command_name" | "concatenation":
            return "".join(map(_unquoted, node.children))
        case "raw_string" | "ansi_c_string":
            return _text(node).removeprefix("$")[1:-1]
        case "string":
            return _ESCAPE_IN_QUOTES.sub(r"\1", _text(node)[1:-1])
    return _ESCAPE.sub(r"\1", _text(node))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _is_only_text(node: Node) -> bool:
    """`$(cat <<'EOF' ... EOF)` is how agents quote a commit's message."""
    return node.type == "command_substitution" and bool(
        re.fullmatch(r"\$\(cat <<'(\w+)'\n(?:(?!\1).*\n)*\1\n\s*\)", _text(node))
    )


def _launched(words: Words) -> Iterator[Words]:
    """The command, and behind a launcher each that may start at a later word: their options are not known here."""
    yield words
    if _program(words) in _LAUNCHERS:
        yield from (words[start:] for start in range(1, min(len(words), _MAX_LEADING_WORDS)))


def _spellings(words: Words) -> Iterator[str]:
    """With and without the program's folder, and the options before a subcommand."""
    yield " ".join(words)
    for start in range(1, min(len(words) + 1, _MAX_LEADING_WORDS)):
        yield " ".join([_program(words), *words[start:]])
        if not any(word.startswith("-") for word in words[max(1, start - 1) : start + 1]):
            return


def _scripts(words: Words, command: Node) -> Iterator[str]:
    """The lines that the command hands to a shell."""
    if _program(words) == "eval":
        yield " ".join(words[1:])
    elif _program(words) in _SHELLS:
        options = (index for index, word in enumerate(words) if re.fullmatch("-[a-z]*c[a-z]*", word))
        if index := next(options, None):
            yield from words[index + 1 : index + 2]
        for redirect in _redirects(command):
            if redirect.type == "herestring_redirect":
                yield from map(_unquoted, redirect.named_children)
            yield from (_text(part) for part in redirect.named_children if part.type == "heredoc_body")


def _program(words: Words) -> str:
    return words[0].rpartition("/")[2]
