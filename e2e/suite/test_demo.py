import pytest

from e2e import demo
from tests.archive.archives import curfew
from tests.support.programs import REPO


@pytest.mark.local
def test_the_demo_shows_both_clocks_a_late_result_and_a_stop(cluster, capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(REPO)

    demo.show_and_keep(cluster, tmp_path / "demo.db")

    shown = capfd.readouterr().out
    assert "search was cancelled: no progress came within the idle timeout" in shown
    assert "export_pages was cancelled: the total timeout" in shown
    assert "late result dropped" in shown
    assert "crawl was cancelled: the run was stopped: wrong dataset" in shown
    kept = curfew("timeline", "research", "--database", tmp_path / "demo.db")
    assert ("late result dropped" in kept.stdout, kept.stderr) == (True, "")
