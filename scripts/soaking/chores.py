"""The part of the soak's mix that has an owner in it: programs, approvals and cancellations."""

import json
import select
import socket
from collections.abc import Callable
from typing import Any

import httpx

from soaking.jobs import ASSISTANT_TOKEN, Fields
from soaking.ledger import PROGRAM, Ledger
from tests.support import sandboxes
from tests.support.service import PATIENCE, Service, eventually

Checked = tuple[Fields, Fields]  # A reply, and the fields that it must have

COUNT = """
state["count"] = state.get("count", 0) + 1
tools["soak.mark"].run(n=n)
print(state["count"])
assert not fail
"""
CANCEL_IN_CODE = """
import asyncio, soak
async def ask():
    await soak.ask(n={number})
task = asyncio.create_task(ask())
await asyncio.sleep(0)
task.cancel()
await asyncio.sleep(0.01)
"""


def save_the_program(service: Service, admin: httpx.Client, version: int = 0) -> None:
    """A caller proposes it, and the owner approves. A new version must keep the old one's state."""
    program = {
        "code": COUNT,
        "description": f"Counts its runs; version {version}",
        "input": {"properties": {"n": {}, "fail": {}}},
        "tools": ["soak.mark"],
    }
    proposal = service.http.put(f"/programs/{PROGRAM}", json=program).raise_for_status().json()
    approval = admin.post(f"/programs/{PROGRAM}/approve", json={"sha256": proposal["sha256"]})
    # 409 means that another caller's proposal has replaced this one.
    assert approval.status_code in (200, 409), approval.text


class Chores:
    """Each chore takes its write's number. It gives a reply, and the fields that this must have."""

    def __init__(self, service: Service, admin: httpx.Client, ledger: Ledger) -> None:
        self.service, self.admin, self.ledger = service, admin, ledger
        self.all = (
            *(self.program, self.approve, self.failing_program, self.deny, self.program),
            *(self.cancel_in_code, self.dry_run, self.hang_up, self.new_version, self.cancel_mcp),
        )

    def _run_program(self, number: int, fail: bool = False, **fields: Any) -> Any:
        body = {"arguments": {"n": number, "fail": fail}, **fields}
        return self.service.http.post(f"/programs/{PROGRAM}/run", json=body).json()

    def _count(self, number: int, fail: bool) -> Any:
        """The program has written before it fails, so it keeps its count either way."""
        self.ledger.unanswered.append(number)
        reply = self._run_program(number, fail)
        if reply.get("error_kind", "refused") in (None, "exception"):
            self.ledger.unanswered.remove(number)
            self.ledger.counts.append(int(reply["stdout"]))
        return reply

    def program(self, number: int) -> Checked:
        return self._count(number, fail=False), {"success": True}

    def failing_program(self, number: int) -> Checked:
        return self._count(number, fail=True), {"error": "AssertionError"}

    def new_version(self, number: int) -> Checked:
        save_the_program(self.service, self.admin, number)
        return self.program(number)

    def dry_run(self, number: int) -> Checked:
        self.ledger.forbidden.add(number)
        planned = {
            "name": "soak.mark",
            "arguments": {"n": number},
            "needs_approval": False,
            "why": None,
        }
        return self._run_program(number, dry_run=True), {"success": True, "planned": [planned]}

    def approve(self, number: int) -> Checked:
        def answer(connection: socket.socket, question: Fields) -> Checked:
            if self._decide(question, approve=True):
                self.ledger.approved.add(number)
            return sandboxes.read_reply(connection)[1], {"return_value": [number]}

        return self._ask(number, answer)

    def deny(self, number: int) -> Checked:
        def answer(connection: socket.socket, question: Fields) -> Checked:
            self._decide(question, approve=False)
            return sandboxes.read_reply(connection)[1], {"error_kind": "exception"}

        self.ledger.forbidden.add(number)
        return self._ask(number, answer)

    def cancel_in_code(self, number: int) -> Checked:
        self.ledger.forbidden.add(number)
        reply = self.service.post(CANCEL_IN_CODE.format(number=number), tools=["soak.ask"])
        return reply.json(), {"success": True}

    def hang_up(self, number: int) -> Checked:
        def answer(connection: socket.socket, question: Fields) -> Checked:
            connection.close()
            return self._tap_too_late(number, question)

        self.ledger.forbidden.add(number)
        return self._ask(number, answer)

    def cancel_mcp(self, number: int) -> Checked:
        def answer(_connection: socket.socket, question: Fields) -> Checked:
            """The run's connection stays open, as the TypeScript SDK leaves it."""
            cancel = {"method": "notifications/cancelled", "params": {"requestId": number}}
            with self._send("/mcp", {"jsonrpc": "2.0", **cancel}) as connection:
                connection.recv(1000)
            return self._tap_too_late(number, question)

        self.ledger.forbidden.add(number)
        return self._ask(number, answer, over_mcp=True)

    def _tap_too_late(self, number: int, question: Fields) -> Checked:
        eventually(lambda: not self._question(number), "the question's withdrawal")
        return {"accepted": self._decide(question, approve=True)}, {"accepted": False}

    def _decide(self, question: Fields, approve: bool) -> bool:
        """False if the question no longer waits."""
        return self.admin.post(f"/approvals/{question['id']}", json={"approve": approve}).is_success

    def _question(self, number: int) -> Fields | None:
        waiting = self.admin.get("/approvals").json()
        return next((one for one in waiting if one["arguments"] == {"n": number}), None)

    def _ask(
        self,
        number: int,
        answer: Callable[[socket.socket, Fields], Checked],
        over_mcp: bool = False,
    ) -> Checked:
        """Start a run that asks the owner, and give its connection and question to `answer`."""
        path = "/execute"
        body: Fields = {"code": f"tools['soak.ask'].run(n={number})"}
        if over_mcp:
            call = {"method": "tools/call", "params": {"name": "execute_python", "arguments": body}}
            path, body = "/mcp", {"jsonrpc": "2.0", "id": number, **call}
        else:
            body["tools"] = ["soak.ask"]
        with self._send(path, body) as connection:
            eventually(lambda: self._question(number) or select.select([connection], [], [], 0)[0])
            if question := self._question(number):
                return answer(connection, question)
            reply = sandboxes.read_reply(connection)[1]
        # Only a kill excuses this, so the expected field is one that no reply has.
        return reply.get("result", {}).get("structuredContent", reply), {"asked": True}

    def _send(self, path: str, body: Fields) -> socket.socket:
        content = json.dumps(body).encode()
        head = (
            f"POST {path} HTTP/1.0\r\nHost: 127.0.0.1\r\nX-Executor-Token: {ASSISTANT_TOKEN}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"Content-Length: {len(content)}\r\n\r\n"
        )
        connection = socket.create_connection(("127.0.0.1", self.service.port), PATIENCE)
        connection.sendall(head.encode() + content)
        return connection
