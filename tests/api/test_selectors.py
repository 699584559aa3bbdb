import pytest

from curfew.api.selectors import label_filters

LABELS = {"team": "search", "example.com/tier": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        *((text, True) for text in ("team=search", "team == search", "team!=ads", "other!=x", "example.com/tier=")),
        *((text, True) for text in ("team in (ads, search), !other", "team notin (ads)", "team,example.com/tier")),
        *((text, False) for text in ("team=ads", "team!=search", "!team", "other", "team=search,other in (a,b)")),
    ],
)
def test_a_selector_means_what_it_does_to_kubectl(text, matches):
    assert all(one.is_met_by(LABELS) for one in label_filters(text)) is matches


@pytest.mark.parametrize("text", ["", "team=a,", "team:search", "team in a", "team=a b", "!team=a"])
def test_a_mistake_never_selects_everything(text):
    with pytest.raises(ValueError, match="is no label selector"):
        label_filters(text)
