from msgspec.structs import replace

from curfew.api.codes import Reason
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.orders import BudgetOrder, Children, EditedLimits, Orders
from curfew.api.wire.sub_agents import SubAgentReport

ALL = Orders(
    stop="null",
    stop_reason=Reason.PARENT_ENDED,
    hold="",
    budget=BudgetOrder(limits=EditedLimits(generation=2, timeout=1.5, ceilings=Ceilings(tokens=7))),
    children=Children(claims={"a": Amount(tool_calls=1)}),
    sub_agents=SubAgentReport(made=1),
)
ON_THE_WIRE = {
    "curfew.dev/stop": "null",
    "curfew.dev/stop-reason": "ParentEnded",
    "curfew.dev/hold": "",
    "curfew.dev/budget": '{"limits":{"generation":2,"timeout":1.5,"ceilings":{"tokens":7}}}',
    "curfew.dev/children": '{"claims":{"a":{"toolCalls":1}}}',
    "curfew.dev/sub-agents": '{"made":1}',
}


def test_orders_keep_the_names_that_live_gateways_know():
    assert ALL.annotations() == ON_THE_WIRE
    assert Orders.read(ON_THE_WIRE | {"other": "{"}) == ALL


def test_only_what_changed_is_written():
    assert replace(ALL, hold=None, stop="now").annotations(ALL) == {"curfew.dev/hold": None, "curfew.dev/stop": "now"}


def test_an_order_that_does_not_parse_is_named_and_spoils_no_other():
    bad, named = {"curfew.dev/budget": "{", "curfew.dev/children": '{"spent":{"tokens":-1}}'}, []
    assert Orders.read(ON_THE_WIRE | bad, lambda name, _: named.append(name)) == replace(
        ALL, budget=None, children=None
    )
    assert named == list(bad)


def test_a_report_of_sub_agents_keeps_the_names_that_live_gateways_read():
    written = {"curfew.dev/sub-agents": '{"news":{"3":{"answer":{"fate":"Failed","text":"bm8="}}}}'}
    orders = Orders.read(written)
    assert orders.sub_agents.statuses[3].answer.outcome == "Failed" and orders.annotations() == written
