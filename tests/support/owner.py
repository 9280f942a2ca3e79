"""A service whose tools need approval, and the owner who decides."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support import catalogue
from tests.support.service import ADMIN_TOKEN, PATIENCE, Service, eventually
from tests.support.toolfiles import write

GUEST = "guest-Pm6Tq3Xv8Bz5Rn"
UNLOCK = ["door.unlock"]


def door_tools(house):
    def tool(name, **fields):
        return catalogue.http(
            f"{house.url}/do/echo/{name}", effect="write", method="POST", **fields
        )

    door = {"required": ["door"], "properties": {"door": {}, "seconds": {"default": 5}}}
    lights = {"required": ["domain"], "properties": {"domain": {"enum": ["light"]}}}
    door["properties"]["seconds"]["type"] = "integer"
    return {
        "door.unlock": tool("unlock", input=door, audit=["door"], approval=True),
        "door.switch": tool("switch", approval={"unless": lights}),
        "door.slow": catalogue.doing(house, effect="write", method="POST", approval=True),
        "door.look": catalogue.doing(house, approval=True),
        "house.do": catalogue.doing(house),
    }


def tools_file(house, more_tools=()):
    return {
        "tools": door_tools(house) | dict(more_tools),
        "callers": {"guest": {"token": GUEST, "tools": ["door.*", *UNLOCK]}},
    }


def serving(house, folder, more_tools=(), **settings):
    content = tools_file(house, more_tools)
    usual = {
        "TOOLS_FILE": write(folder / "tools.yaml", content),
        "ENABLE_MCP_NETWORK_TOOLS": True,
        "ADMIN_TOKEN": ADMIN_TOKEN,
        "APPROVAL_TIMEOUT": PATIENCE,
        "POOL_SIZE": 1,
    }
    return Service("local", **usual | catalogue.SECRETS | settings)


def reload(service, content):
    write(service.settings["TOOLS_FILE"], content)
    before = service.log.count("Reloaded the tools file")
    service.process.send_signal(signal.SIGHUP)
    eventually(lambda: service.log.count("Reloaded the tools file") > before, "the reload")


def ends(reply):
    return [(call["outcome"], call["approval"]) for call in reply["tool_calls"]]


def unlocking(door):
    return f"tools['door.unlock'].run({door!r})"


def sent(house, text):
    """The bodies that reached the house with this text in them."""
    return [seen.body for seen in house.seen if text.encode() in seen.body]


class Owner:
    def __init__(self, service):
        self._service = service

    def ask(self, method, path, **options):
        headers = {"X-Executor-Token": ADMIN_TOKEN}
        return self._service.http.request(method, path, headers=headers, **options)

    def waiting(self):
        return self.ask("GET", "/approvals").raise_for_status().json()

    def wait_for(self, count=1):
        eventually(lambda: len(self.waiting()) == count, f"{count} questions")
        return self.waiting()

    def ended(self, question):
        found = self.ask("GET", "/approvals/ended").raise_for_status().json()
        return next(one for one in found if one["id"] == question["id"])

    def decide(self, question, approve=True):
        return self.ask("POST", f"/approvals/{question['id']}", json={"approve": approve})

    @contextlib.contextmanager
    def asked_by(self, code, count=1, **fields):
        """Yields the run's future reply and the open questions, and denies what is left."""
        with ThreadPoolExecutor(1) as thread:
            reply = thread.submit(self._service.run, code, **{"tools": UNLOCK, **fields})
            eventually(lambda: reply.done() or len(self.waiting()) == count, "the question")
            assert not reply.done(), reply.result()
            try:
                yield reply, *self.waiting()
            finally:
                while not reply.done():
                    for question in self.waiting():
                        self.decide(question, approve=False)
