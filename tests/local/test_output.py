"""From `spec.input` to `status.output`, under `curfew run`."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.support.manifests import BARE_ENV, CURFEW, manifest
from tests.support.teams import run_from, template_of
from tests.support.workloads import python

TASK = 'say "it\'s $(CURFEW_RUN)"\n$$ `id` 🌙'
REPORT = "call('report_result', 'curfew', achieved=True, summary='done', output=os.environ['CURFEW_INPUT'] * {})"


@pytest.mark.parametrize(("times", "output"), [(400, TASK * 400), (500, None)], ids=["fits", "too long"])
def test_a_templates_agent_gets_its_input_and_its_answer_is_kept_whole_or_refused(tmp_path, times, output):
    command = [sys.executable, *python("agent.py", REPORT.format(times))[1:]]
    file = tmp_path / "run.yaml"
    documents = run_from("coder", input=TASK), template_of(manifest(agent={"command": command}))
    file.write_text(yaml.safe_dump_all(documents))
    done = subprocess.run(
        [*CURFEW, "run", file, "--status", tmp_path / "status"], env=BARE_ENV, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "status").read_text()).get("output") == output
    assert output or "16384 bytes at most, so shorten it" in done.stdout
