"""The routes by which the owner sees and decides questions."""

from homeiq_executor.api.auth import Who
from homeiq_executor.api.route import Incoming, Route
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.schemas import ApprovalList, Decision, EndedApprovalList


@Route("GET", "/approvals", "The calls that wait", who=Who.ADMIN, reply=ApprovalList)
async def waiting(incoming: Incoming) -> ApprovalList:
    return ApprovalList(list(incoming.executor.approvals.waiting.values()))


@Route("GET", "/approvals/ended", "How questions ended", who=Who.ADMIN, reply=EndedApprovalList)
async def ended(incoming: Incoming) -> EndedApprovalList:
    return EndedApprovalList(incoming.executor.approvals.ended())


@Route(
    "POST",
    "/approvals/{id}",
    "Approve or deny a call",
    who=Who.ADMIN,
    body=Decision,
    reply=Decision,
    refusals=[404],
)
async def decide(incoming: Incoming) -> Decision:
    approvals, question_id = incoming.executor.approvals, incoming.http.match_info["id"]
    decision: Decision = incoming.body
    if approvals.decide(question_id, approve=decision.approve, by="admin"):
        return decision
    for one in approvals.ended(question_id):
        late = f"No such call waits: its question has ended as {one.state}"
        raise Refused(Reason.NOT_FOUND, late, state=one.state, by=one.by)
    raise Refused(
        Reason.NOT_FOUND, "No such call waits: it may have been decided, expired or withdrawn"
    )
