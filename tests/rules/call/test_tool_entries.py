from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.codes import Semantics
from curfew.api.wire.plan import ToolPlan
from curfew.rules.call.command_lines import MAX_PARSED_BYTES, parse
from curfew.rules.call.tool_entries import matches, with_commands

COMMIT = "git commit -m \"$(cat <<'EOF'\nFix it; don't git push\n\ngit push comes later\nEOF\n)\""
FOR_FINISHING = [ToolPlan(name=f"Bash(git {verb} *)", allow_during_wrap_up=True) for verb in ("add", "commit")]


def limits(line, *entries, **tool):
    return with_commands(ToolPlan(name="Bash", **tool), list(entries), parse(line))[0]


@pytest.mark.parametrize("name", ["Bash(git push *)", "Bash(git push:*)", "run_shell_command(git  'push' *)"])
@pytest.mark.parametrize(
    "line",
    [
        "git push",
        "git  push \\\n  --force origin main",
        "make && git push 2>&1 | tail -3",
        "cd shop; git push &",
        "(git push)",
        "if true; then git push; fi",
        'for remote in a b; do git push "$remote"; done',
        'echo "$(git push)"',
        "echo `git push`",
        "diff <(git push) log",
        "cat <<EOF\n$(git push)\nEOF",
        "cat <<EOF > notes && git push\ntext\nEOF",
        "echo \"$(cat <<'EOF'\ntext\nEOF\ngit push\nEOF\n)\"",
        "GIT_TRACE=1 git push",
        "\\git 'pu'\"sh\"",
        "true && git 2>/dev/null push",
        "/usr/bin/git push",
        "git -C shop -c push.default=current --no-pager push",
        "sudo -u me timeout 30 env A=1 git push",
        "time git push",
        "echo main | xargs -n1 git push origin",
        "bash -lc 'make; git push'",
        'nohup sh -c "eval \\"git push\\""',
        "bash <<'EOF'\ngit push\nEOF",
        "sh <<< 'git push'",
        "git push\nif then fi ((",
        pytest.param(f"echo {'x' * MAX_PARSED_BYTES}; A=1 git push", id="long"),
        pytest.param(f"{'echo $(' * 500}git push{')' * 500}", id="deep"),
    ],
)
def test_an_entry_finds_its_command_wherever_it_is_in_the_line(name, line):
    assert matches(name, parse(line).readings)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "git pushy",
        "git stash push",
        "legit push",
        "echo git push",
        "grep 'a; git push' README.md",
        "true # git push",
        "cat > notes <<'EOF'\ngit push\n$(git push)\nEOF",
        COMMIT,
    ],
)
def test_words_that_run_nothing_do_not_match(line):
    assert not matches("Bash(git push *)", parse(line).readings)


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("make", "make", "make all"),
        ("ls*", "lsof", "als"),
        ("git * --force", "git push origin --force", "git push origin"),
        ("npm run test:*", "npm run test:unit", "npm run tests"),
        ("curl a?b[0]", "curl 'a?b[0]'", "curl axb0"),
        ("./deploy.sh *", "./deploy.sh now", "cat ./deploy.sh"),
        ("export *", "export A=1", "A=1"),
    ],
)
def test_only_a_star_is_a_wildcard(pattern, matching, other):
    assert [matches(f"Bash({pattern})", parse(line).readings) for line in (matching, other)] == [True, False]


@pytest.mark.parametrize(
    ("line", "is_allowed"),
    [
        (f"git add -A && {COMMIT} 2>&1", True),
        ("git add -A && make && git commit -m done", False),
        ('git commit -m "$(make)"', False),
        ("timeout 600 make git commit", False),
        ("git add -A; ((", False),
        ("", False),
    ],
)
def test_a_line_runs_in_the_wrap_up_only_if_all_its_commands_may(line, is_allowed):
    assert limits(line, *FOR_FINISHING).allow_during_wrap_up is is_allowed


def test_a_line_gets_the_shortest_clocks_of_its_entries_all_their_fees_and_the_rest_from_the_tool():
    tests = ToolPlan(name="Bash(pytest *)", timeout=1200, cost_per_call_usd=Decimal(2))
    fetch = ToolPlan(name="Bash(curl *)", timeout=10, record=("arguments.command",))
    tool = {"timeout": 300, "idle_timeout": 60, "max_calls": 9, "cost_per_call_usd": Decimal(1)}

    assert limits("cd shop && pytest", tests, fetch, **tool).timeout == 1200
    assert limits("ls", tests, fetch, **tool) == ToolPlan(name="Bash", **tool)
    assert limits("pytest; curl x", tests, fetch, **tool) == ToolPlan(
        name="Bash", timeout=10, idle_timeout=60, max_calls=9, cost_per_call_usd=Decimal(3), record=fetch.record
    )


def test_one_command_makes_a_line_unsafe_to_repeat_and_only_all_make_it_read_only():
    reads = ToolPlan(name="Bash(ls *)", semantics=Semantics.READ_ONLY)
    writes = ToolPlan(name="Bash(deploy *)", semantics=Semantics.NON_IDEMPOTENT)
    found = [limits(line, reads, writes).semantics for line in ("ls; ls -l", "ls; make", "ls; make; deploy")]
    assert found == [Semantics.READ_ONLY, None, Semantics.NON_IDEMPOTENT]


@given(st.text(" \n;&|()<>{}$`\\#=-abc\0é"))
def test_nothing_that_follows_a_command_hides_it(rest):
    assert matches("Bash(git push *)", parse(f"git push\n{rest}").readings)
