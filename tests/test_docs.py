"""The manual's links lead somewhere, its first run works, and its manifests and the examples are valid."""

import io
import re
import subprocess

import pytest

from curfew.api.resources.manifest import read_manifests
from tests.support import manual
from tests.support.manifests import BARE_ENV, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert {page.name for page in PAGES[1:]} == set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))


def test_the_glossary_has_each_word_once_and_in_order():
    words = re.findall(r"^- \*\*(.*?)\.\*\*", (ROOT / "docs/glossary.md").read_text().lower(), re.MULTILINE)
    assert words and words == sorted(set(words))


def test_the_first_run_prints_what_its_page_shows(tmp_path):
    _install, script = manual.script("docs/first-run.md", "make install").split("\n", 1)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    printed = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=BARE_ENV, text=True)

    [shown] = re.findall(r"```text\n(.*?)```", (ROOT / "docs/first-run.md").read_text(), re.DOTALL)
    assert " ".join(shown.split()) in " ".join(printed.split())


def test_whole_manifests_in_pages_and_examples_are_valid():
    blocks = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    texts = [*blocks, *(path.read_text() for path in (ROOT / "examples").rglob("*.yaml"))]
    manifests = [text for text in texts if re.search(r"^kind: AgentRun", text, re.MULTILINE)]
    assert len(manifests) > 5
    for text in manifests:
        file = io.BytesIO(text.encode())
        file.name = text[:200]
        found = read_manifests([file])
        assert found.objects
