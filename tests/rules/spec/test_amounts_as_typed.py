import pytest

from curfew.rules.spec.limits import Rejection, read_amount


@pytest.mark.parametrize(
    ("name", "texts", "meant"),
    [
        ("costUSD", ["5", "$5", "5$", " 5.00 ", "$ 5"], 5),
        ("costUSD", ["0.50", ".5", "$.50"], 0.5),
        ("tokens", ["200k", "200K", "200,000", "200_000", "0.2M", "200 k", "200000"], 200_000),
        ("timeout", ["90m", "1h30m", "1h 30m", "1.5h", "90M"], "1h30m"),
    ],
)
def test_an_amount_is_taken_as_people_type_it(name, texts, meant):
    assert [read_amount(name, text).as_json() for text in texts] == [{name: meant}] * len(texts)


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("costUSD", ["", "$", "0", "-1", "0,50", "0,500", "5k", "\u20ac5", "nan", "1e3", "five", "."]),
        ("tokens", ["1.5", "k", "1,00", "$5", "0.0001k", "9" * 40]),
        ("timeout", ["30", "", "0s", "soon"]),
    ],
)
def test_any_other_is_refused_with_an_example(name, texts):
    for text in texts:
        with pytest.raises(Rejection, match="such as"):
            read_amount(name, text)
