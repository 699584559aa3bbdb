"""Takes commands from the manual, so that a test runs what a reader copies."""

import re
import shlex

from tests.support.programs import REPO


def script(page, words):
    """The page's one `sh` block that has these words."""
    [found] = (
        block for block in re.findall(r"```sh\n(.*?)```", (REPO / page).read_text(), re.DOTALL) if words in block
    )
    return found


def command(page, words, edit=str):
    """The page's one command that has these words, split as a shell would after `edit` has changed its text."""
    [found] = (line for line in script(page, words).replace("\\\n", "").splitlines() if words in line)
    return shlex.split(edit(found), comments=True)
