from hypothesis import given
from hypothesis import strategies as st

from curfew.api.resources.budget import Budget
from curfew.api.text import clip, duration_text, printable


@given(st.integers(1, 720 * 3600 * 1000))
def test_a_duration_that_is_written_out_reads_back_the_same(milliseconds):
    assert round(Budget(timeout=duration_text(milliseconds / 1000)).timeout * 1000) == milliseconds


@given(st.text(st.characters()), st.integers(4, 40))
def test_any_text_becomes_one_short_harmless_line(text, size):
    line = clip(printable(text), size)
    assert line.isprintable() and len(line.encode()) <= size
