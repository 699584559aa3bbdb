import pytest

from curfew.api.resources.selector import Selector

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
    assert Selector.parse(text).matches(LABELS) is matches


@pytest.mark.parametrize("text", ["", "team=a,", "team:search", "team in a", "team=a b", "!team=a"])
def test_a_mistake_never_selects_everything(text):
    with pytest.raises(ValueError, match="is not a test such as"):
        Selector.parse(text)
