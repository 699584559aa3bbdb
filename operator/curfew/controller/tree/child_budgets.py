"""Trees of runs: what a child is granted out of its parent's budget, and what it gives back.

The record is `ChildBudgets`, one annotation on the parent's pod, which `write` changes under a precondition.

1. The child gets its pod, behind the scheduling gate. It can spend nothing yet.
2. The controller writes the child's claim on the parent's pod.
3. The parent's gateway reserves the claim, and answers in its state: granted, waiting, or refused, which rejects
   the child.
4. The controller checks a grant against its own sums, and lists the child in `let_start`.
5. Only then is the child's gate lifted. So a child that is not listed has spent nothing, and its claim may be dropped.
6. A live child's raise is a larger claim, marked with the edit's generation, and goes through 2 and 3 again.
7. When the child has ended, one write swaps its claim for what it provably spent. With no proof, all of it counts.
"""

from curfew.api.codes import Reason
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.state import Grant, Verdict
from curfew.controller.facts import ChildFacts, Facts, FinalCost
from curfew.controller.observe.pod_view import Obstacle
from curfew.controller.pod.annotations import ChildBudgets, Edits, PodNotes
from curfew.controller.steps import WritePod
from curfew.rules.run import trees

# All of a pod's annotations must fit in 256 KiB. Further children wait.
MAX_CLAIMS = 500

WAITING_FOR_PARENT = "WaitingForParent"
WAITING_FOR_GRANT = "WaitingForGrant"

_NO_CEILINGS = Ceilings()


def wait_for_parent(child: Facts) -> Obstacle | None:
    """A child's limits follow from its parent's, which are fixed once that has its pod."""
    name, parent = child.run.parent_name, child.parent
    if name is None or (parent and parent.limits):
        return None
    return Obstacle(WAITING_FOR_PARENT, f"the parent {name} {'has no pod' if parent else 'does not exist'} yet")


def may_start(run: Facts) -> bool:
    return run.run.parent_name is None or bool(run.parent and run.parent.lets_start)


def wait_for_grant(child: Facts) -> Obstacle:
    if child.parent and (grant := child.parent.grant) and grant.message:
        return Obstacle(WAITING_FOR_GRANT, grant.message)
    return Obstacle(WAITING_FOR_GRANT, f"the parent {child.run.parent_name} has not yet granted this run's budget")


def ending_from_above(child: Facts) -> tuple[Reason, str] | None:
    """Why the child's place in its tree ends it."""
    name, parent = child.run.name, child.parent
    if parent is None:
        return None
    if name in (lineage := parent.lineage):
        cycle = [name, *lineage[: lineage.index(name) + 1]]
        return Reason.REJECTED, f"spec.parentRef: makes a cycle: {' -> '.join(cycle)}"
    if len(lineage) >= trees.MAX_LEVELS and len(set(lineage)) == len(lineage):
        return Reason.REJECTED, trees.TOO_DEEP
    if parent.ending or may_start(child):
        return parent.ending
    above, own = parent.limits, child.limits
    if child.pod and own and above and above.ceilings.limited.keys() - own.ceilings.limited.keys():
        return Reason.REJECTED, f"spec.budget: lacks a limit that the parent {parent.run.name} was just given"
    # A gateway that is over refuses all, and its run's reason is about to be recorded.
    if parent.grant and parent.grant.verdict is Verdict.REFUSED and parent.is_open:
        return Reason.REJECTED, f"spec.budget: {parent.grant.message}"
    return None


def write(parent: Facts) -> WritePod | None:
    if not parent.children or parent.pod is None or parent.pod.gone or parent.pod_is_locked:
        return None
    before = parent.child_budgets
    claims, names, let_start, spent = dict(before.claims), dict(before.names), set(before.let_start), before.settled
    edited, assumed = dict(before.edits), before.assumed or Amount()
    for uid, child in sorted(parent.children.items(), key=lambda item: (item[1].created, item[1].name)):
        if uid in let_start and uid in claims:
            if child.final_cost:
                assumed += child.final_cost.assumed_of(claims[uid])
                spent += child.final_cost.against(claims.pop(uid))
            elif edits := _changes_its_claim(child, edited.get(uid, 0)):
                claims[uid], edited[uid] = _edited_claim(child, edits, parent), edits.generation
        elif not child.is_pending:
            claims.pop(uid, None)
        elif is_open(parent) and child.is_at_gate:
            if uid not in claims and len(claims) < MAX_CLAIMS and _may_claim(uid, child, parent):
                claims[uid], names[uid] = child.ceilings.claim_on(_ceilings(parent)), child.name
            if uid in claims and _is_granted(parent, uid):
                taken = sum((claims[other] for other in let_start & claims.keys()), _own_spending(parent))
                # The agent could have answered in its gateway's place.
                if not (_ceilings(parent) - (taken + spent)).overrun(claims[uid]):
                    let_start.add(uid)
    after = ChildBudgets(
        claims=claims,
        spent=before.spent if spent == before.settled else spent,
        edits={uid: generation for uid, generation in edited.items() if uid in claims},
        estimated_usd=max(before.estimated_usd, spent.estimated_cost_usd),
        assumed=None if assumed == Amount() else assumed,
        names={uid: name for uid, name in names.items() if uid in claims},
        let_start=[uid for uid in claims if uid in let_start],
    )
    return None if after == before else WritePod(PodNotes(children=after))


def spent_below(parent: Facts) -> Amount:
    """What the run's descendants have spent so far."""
    budgets = parent.child_budgets
    live = (parent.children[uid].spent for uid in budgets.let_start if uid in parent.children)
    return sum(live, budgets.settled)


def is_open(parent: Facts) -> bool:
    """Whether the run may still let children start."""
    pod, state = parent.pod, parent.state
    has_closed = state and (state.cause or state.closed_at)
    return bool(pod and not (pod.is_over or pod.notes.stop is not None or has_closed or parent.run.recorded_reason))


def grant_to(parent: Facts, uid: str) -> Grant | None:
    return parent.polled.grants.get(uid) if parent.polled and uid in parent.child_budgets.claims else None


def _may_claim(uid: str, child: ChildFacts, parent: Facts) -> bool:
    """A request has one run: that which the parent's report names."""
    number = child.request
    return number is None or bool((known := parent.sub_agent_report.statuses.get(number)) and known.uid == uid)


def _own_spending(run: Facts) -> Amount:
    """The status keeps the most that its gateway ever said."""
    return (run.run.status.spent - spent_below(run)).at_least(Amount())


def _is_granted(parent: Facts, uid: str) -> bool:
    grant = grant_to(parent, uid)
    return _ceilings(parent) == _NO_CEILINGS or bool(grant and grant.verdict is Verdict.GRANTED)


def _ceilings(run: Facts) -> Ceilings:
    assert run.limits
    return run.limits.ceilings


def _changes_its_claim(child: ChildFacts, last_edit: int) -> Edits | None:
    """A view of the child that is behind must not take back what it has since been granted."""
    edits = child.edits
    return edits if edits and (edits.pending or last_edit) and edits.generation >= last_edit else None


def _edited_claim(child: ChildFacts, edits: Edits, parent: Facts) -> Amount:
    claim = (edits.most or child.ceilings).claim_on(_ceilings(parent))
    return claim.at_least(edits.pending.ceilings.claim_on(_ceilings(parent))) if edits.pending else claim


def needs_larger_claim(child: Facts, wanted: Ceilings) -> bool:
    if not (child.parent and child.parent.limits and child.pod):
        return False
    above = child.parent.limits.ceilings
    covered = ((child.pod.notes.budget and child.pod.notes.budget.most) or _ceilings(child)).claim_on(above)
    return covered.at_least(wanted.claim_on(above)) != covered


def has_ended(child: Facts) -> bool:
    return child.run.status.phase.is_final or (child.run.gone and (child.pod is None or child.pod.is_over))


def final_cost(child: Facts) -> FinalCost:
    """For a run that was let start, and has ended."""
    pod, state, below = child.pod, child.state, child.child_budgets
    if pod and pod.is_over:
        claimed = sum((below.claims.get(uid, Amount()) for uid in below.let_start), Amount())
        settled_or_claimed = below.settled.assuming(below.settled + claimed)
        assumed = claimed + (below.assumed or Amount())
        if pod.never_ran:
            return FinalCost(settled_or_claimed, is_proven=True, assumed=assumed)
        # The pod's last view shows all the children that it ever let start.
        if state and state.final and (pod.ended or not pod.vanished):
            return FinalCost(state.usage + settled_or_claimed, is_proven=True, assumed=assumed)
    return FinalCost(child.run.status.spent, is_proven=False, assumed=below.assumed)
