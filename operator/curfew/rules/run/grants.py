"""Grants a child run its budget out of its parent's remainder."""

from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.orders import Children
from curfew.api.wire.state import Grant, Verdict
from curfew.rules.run.entries import Shares
from curfew.rules.run.run_state import RunState


def share_out(children: Children, ceilings: Ceilings, run_state: RunState) -> Shares:
    """Answer each claim, oldest first. A grant stands for as long as its claim does."""
    # A claim that an edit has changed keeps what it had, until all of it fits.
    reserved = {
        uid: amount.at_most(children.claims[uid])
        for uid, amount in run_state.shares.reserved.items()
        if uid in children.claims
    }
    # What was spent never goes down, whatever an annotation says.
    children_spent = (run_state.shares.spent or Amount()).at_least(children.spent or Amount())
    spent = run_state.usage + children_spent
    committed = sum(reserved.values(), spent + run_state.reserved)
    grants = {}
    for uid, claim in children.claims.items():
        more, verdict, message = claim - reserved.get(uid, Amount()), Verdict.WAITING, ""
        if reserved.get(uid) == claim:
            verdict = Verdict.GRANTED
        elif not run_state.condition.is_running:
            message = "the parent is ending"
        elif budget := (ceilings - spent).overrun(claim):
            verdict, left = Verdict.REFUSED, budget.number(ceilings - spent)
            message = (
                f"spec.{budget.label}: {budget.number(claim)} can never fit, since the parent's "
                f"{budget.usage_text(ceilings, spent)}; write {left} or less"
            )
        elif budget := (ceilings - committed).overrun(more):
            message = f"{budget.number(more)} of the parent's {budget.label} is needed, and is reserved for others"
        else:
            reserved[uid], verdict = claim, Verdict.GRANTED
            committed += more
        grants[uid] = Grant(verdict=verdict, message=message, edit=children.edits.get(uid, 0))
    return Shares(reserved=reserved, spent=children_spent, grants=grants)
