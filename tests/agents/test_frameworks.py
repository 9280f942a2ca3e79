"""The example agents, each driven by a model that follows a script."""

import json
import subprocess

import pytest

from tests.agents import installation
from tests.support import catalogue
from tests.support.service import ADMIN_TOKEN, PATIENCE, ROOT, Service, environment
from tests.support.toolfiles import write

pytestmark = pytest.mark.services

CHAT_TOKEN = "chat-Wn5Kd8Rq2Vx7Bt"
CALLS = [
    ["search_tools", {}],
    ["execute_python", {"code": "1 / 0"}],
    ["execute_python", {"code": "import os"}],
    ["execute_python", {"code": "watts"}],
    ["execute_python", {"code": "sum(watts)", "context": {"watts": [40, 2]}, "purpose": None}],
    ["propose_program", {"name": "one", "code": "1", "description": "One"}],
]
# Each model makes the calls in turn. It then answers with all that it was told.
MODELS = {
    "smolagents": """
from smolagents.models import ChatMessage, Model

class Scripted(Model):
    def generate(self, messages, **options):
        told = [one.content[0]["text"] for one in messages if one.role == "tool-response"]
        name, arguments = next(calls, ["final_answer", {"answer": json.dumps(told)}])
        call = {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}
        return ChatMessage.from_dict({"role": "assistant", "content": "", "tool_calls": [call]})

model = Scripted()
""",
    "pydantic-ai": """
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

def scripted(messages, info):
    told = [str(one.parts[0].content) for one in messages[2::2]]
    call = next(calls, None)
    return ModelResponse([ToolCallPart(*call) if call else TextPart(json.dumps(told))])

model = FunctionModel(scripted)
""",
}


@pytest.fixture(scope="module")
def service(house, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    tools = {"home.call_service": catalogue.doing(house, effect="write")}
    chat = {"token": CHAT_TOKEN, "tools": list(tools), "programs": ["*"]}
    content = {"tools": tools, "callers": {"chat": chat}}
    with Service(
        "local",
        TOOLS_FILE=write(folder / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        ADMIN_TOKEN=ADMIN_TOKEN,
        STATE_DIR="state",
        **catalogue.SECRETS,
    ) as running:
        yield running


@pytest.mark.parametrize(
    ("framework", "file"),
    [("smolagents", "with_smolagents.py"), ("pydantic-ai", "with_pydantic_ai.py")],
)
def test_an_agent_leaves_out_optional_arguments_and_outlasts_failed_programs(
    service, framework, file
):
    example = (ROOT / "examples/agents" / file).read_text()
    script = f"{example}\nimport json\ncalls = iter({CALLS})\n{MODELS[framework]}"
    output = subprocess.check_output(
        [installation.python(framework), "-c", f"{script}\nprint(ask(model, 'How much?'))"],
        env=environment(
            "local",
            EXECUTOR_URL=service.url,
            EXECUTOR_TOKEN=CHAT_TOKEN,
            HF_HUB_OFFLINE=1,
            no_proxy="*",
        ),
        text=True,
        timeout=PATIENCE,
    )
    told = json.loads(output.splitlines()[-1])
    wanted = [
        "home.call_service(",
        "ZeroDivisionError",
        "Import of 'os'",
        "NameError",
        "42",
        "one",
    ]
    assert [text in one for text, one in zip(wanted, told, strict=True)] == [True] * 6, told
    assert "proposed" in service.client(CHAT_TOKEN).get("/programs/one").text
