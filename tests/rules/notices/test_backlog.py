"""On virtual time."""

from curfew.rules.notices.backlog import BURST, MOST_ALIKE, MOST_WAITING, Backlog
from curfew.rules.notices.notice import Notice, Topic


def notice(run, topic=Topic.ENDED, call=0):
    return Notice(f"{run}-{topic}-{call}", topic, str(run), "", [])


def play(arrivals, is_up=lambda now: True):
    """`arrivals` are times and notices. Returns each that was delivered with its time, and the times of failures."""
    backlog, now, arrivals = Backlog("list"), 0.0, sorted(arrivals, key=lambda pair: pair[0])
    sent, failures = [], []
    while arrivals or backlog:
        if arrivals and (not backlog or arrivals[0][0] <= now + backlog.wait(now)):
            now, arrived = arrivals.pop(0)
            backlog.add(arrived, now)
            assert len(backlog) <= MOST_WAITING + 2
            continue
        now += backlog.wait(now)
        taken = backlog.take(now)
        if is_up(now):
            backlog.done(taken)
            sent.append((now, taken))
        else:
            backlog.failed(now)
            failures.append(now)
    return sent, failures


def accounted_for(sent):
    return sum(one.data["count"] if one.topic is Topic.FOLDED else 1 for _, one in sent)


def test_a_thousand_endings_make_few_messages_that_count_them_all_and_an_approval_goes_first():
    approval = notice("late", Topic.APPROVAL)
    sent, _ = play([*((run / 100, notice(run)) for run in range(1000)), (9.5, approval)])

    assert accounted_for(sent) == 1001 and len(sent) <= BURST + 10 + MOST_WAITING + 2
    assert all(number < BURST + time for number, (time, _) in enumerate(sent))
    assert next(time for time, one in sent if one is approval) <= 10.5
    assert len({one.id for _, one in sent}) == len(sent)


def test_a_flood_that_does_not_end_is_summed_up_each_minute():
    sent, _ = play([(run / 5, notice(run)) for run in range(1000)])
    times = [time for time, one in sent if one.topic is Topic.FOLDED]
    assert len(times) >= 3 and times[0] < 80 and accounted_for(sent) == 1000


def test_one_run_with_500_waiting_calls_drowns_neither_another_run_nor_its_own_ending():
    flood = [(call / 10, notice("noisy", Topic.APPROVAL, call)) for call in range(500)]
    sent, _ = play([*flood, (30.1, notice("quiet")), (30.1, notice("noisy"))])

    times = {one.id: time for time, one in sent}
    assert times[notice("quiet").id] <= 31.1 and notice("noisy").id in times
    assert accounted_for(sent) == 502 and len(sent) <= BURST + 50 + MOST_ALIKE + 3


def test_an_outage_of_an_hour_loses_nothing_and_is_tried_ever_less_often():
    sent, failures = play([(run * 60, notice(run)) for run in range(20)], is_up=lambda now: now > 3600)

    assert sorted(int(one.about) for _, one in sent) == list(range(20))
    assert failures[:4] == [0, 0.5, 1.5, 3.5] and len(failures) < 130 and sent[0][0] <= 3630


def test_a_receiver_may_ask_for_a_pause_of_up_to_five_minutes():
    backlog = Backlog("list")
    backlog.failed(0, asked_pause=90)
    assert backlog.wait(0) == 90
    backlog.failed(0, asked_pause=1e9)
    assert backlog.wait(0) == 300


def test_a_repeat_waits_once_and_what_no_longer_holds_is_not_sent():
    backlog = Backlog("list")
    for run in 1, 2, 2:
        backlog.add(notice(run), 0)
    backlog.withdraw({notice(1).id})
    assert (len(backlog), backlog.take(0)) == (1, notice(2))
