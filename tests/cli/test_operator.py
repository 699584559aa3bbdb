import subprocess

import pytest

from tests.support.manifests import CURFEW, manifest, write_manifest


def curfew(tmp_path, *arguments):
    env = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
    return subprocess.run([*CURFEW, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "No image for gateways"),
        (["--gateway-image=curfew"], "no cluster: "),
        (["--gateway-image=curfew", "--listen=8080"], "must be HOST:PORT"),
        (["--config=config.yaml"], "config.yaml: policy.max.budget.timeout: must be a duration"),
    ],
)
def test_an_operator_that_cannot_start_says_why(tmp_path, arguments, said):
    (tmp_path / "config.yaml").write_text("policy: {max: {budget: {timeout: 1d}}}")
    done = curfew(tmp_path, "operator", *arguments)
    assert done.returncode and said in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("kubeconfig", ["", "- a list", "{", "current-context: absent\ncontexts: []"])
def test_a_broken_kubeconfig_is_named(tmp_path, kubeconfig):
    (tmp_path / "kubeconfig").write_text(kubeconfig)
    done = curfew(tmp_path, "submit", write_manifest(tmp_path / "run.yaml", manifest()))
    assert done.returncode == 125 and done.stderr.startswith("Error: cannot log in"), done.stderr


def test_submit_takes_exactly_one_run(tmp_path):
    done = curfew(tmp_path, "submit", write_manifest(tmp_path / "run.yaml", manifest("a"), manifest("b")))
    assert done.returncode == 125 and "must hold one AgentRun, and holds 2" in done.stderr
