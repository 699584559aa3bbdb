from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from curfew.gateway.sse import Parser, ServerSentEvent

LINES = st.lists(st.text(st.characters(exclude_characters="\r\n", exclude_categories=["Cs"])), min_size=1, max_size=3)


def events_of(*chunks):
    parser = Parser()
    return [event for chunk in chunks for event in parser.feed(chunk)]


@given(st.lists(LINES, max_size=4), st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 200)))
def test_events_are_the_same_with_any_line_ending_in_any_pieces(events, newline, cuts):
    frames = ("".join(f"data: {line}{newline}: comment{newline}" for line in lines) + newline for lines in events)
    stream = ("\ufeff" + "".join(frames)).encode()
    edges = [0, *sorted(cuts), len(stream) + 200]
    pieces = [stream[start:end] for start, end in pairwise(edges)]

    assert events_of(*pieces) == [ServerSentEvent(b"message", "\n".join(lines).encode()) for lines in events]


def test_fields_follow_the_standard():
    assert events_of(b"event: a\ndata:  two\ndata\nother: x\n\nevent: lost\n\ndata:x\n\ndata: unfinished\n") == [
        ServerSentEvent(b"a", b" two\n"),
        ServerSentEvent(b"message", b"x"),
    ]


def test_only_a_finished_event_moves_the_point_to_resume_from():
    parser = Parser()
    parser.feed(b"id: 1\nretry: 250\n\nid: bad\0\nretry: soon\n\nid: 2\ndata: cut")
    assert (parser.last_id, parser.retry_ms) == (b"1", 250)
