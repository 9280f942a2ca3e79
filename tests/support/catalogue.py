"""The tools file that these tests share: the example, the manual's tools, and some of their own."""

import yaml

from tests.support.house import KEY
from tests.support.service import PATIENCE
from tests.support.toolfiles import documented, example

READER, DOORMAN, WIDE = "reader-Vb7Kq2Xn9Lw4", "doorman-Jt5Rz8Pc3Mh6", "wide-Gd4Ys7Fk2Qn8"
ASSISTANT = "assistant-Wm3Bx6Hv9Tr2"
SECRETS = {"DATA_API_KEY": KEY, "HA_TOKEN": KEY, "ASSISTANT_TOKEN": ASSISTANT}

# Never connected to: see stub_network.py.
NEVER = ["169.254.7.7", "fe80::7", "::ffff:169.254.7.7", "64:ff9b::a9fe:707", "0.0.0.0", "::"]
PRIVATE = ["127.0.0.1", "::1", "10.7.7.7", "192.168.7.7", "100.64.7.7", "fd00::7", "2002:a07:707::"]
PUBLIC = "11.7.7.7"

_STRICT = {
    "additionalProperties": False,
    "required": ["name"],
    "$defs": {"tree": {"anyOf": [{"items": {"$ref": "#/$defs/tree"}, "type": "array"}] * 2}},
    "properties": {
        "name": {"type": "string", "pattern": "^(a+)+$"},
        "count": {"type": "integer", "maximum": 9, "default": 3},
        "set": {"type": "array", "uniqueItems": True},
        "tree": {"$ref": "#/$defs/tree"},
        "from": {"type": ["object", "null"], "properties": {"unit": {"const": "W"}}},
    },
}


def tools_in(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    # No test may depend on how fast the machine is.
    tools = yaml.safe_load(text)["tools"]
    return {name: tool | {"timeout": PATIENCE} for name, tool in tools.items()}


def http(url, **fields):
    return {
        "kind": "http",
        "description": "A stand-in",
        "effect": "read",
        "url": url,
        "private": True,
        "headers": {"Authorization": "Bearer ${DATA_API_KEY}"},
        "input": {},
        "timeout": PATIENCE,
        **fields,
    }


def python(code):
    return {"kind": "python", "description": "Ours", "code": code, "input": {}, "timeout": PATIENCE}


def doing(house, **fields):
    return http(
        f"{house.url}/do/{{action}}/{{tag}}", input={"required": ["action", "tag"]}, **fields
    )


def everywhere(house):
    """What needs only the stand-in, and so runs on both backends."""
    return {
        **tools_in(documented("python", "yaml"), {}),
        "house.do": doing(house),
        "house.change": doing(house, effect="write", method="POST"),
    }


def named(*addresses):
    """A tool's name, and a host name for which the stub resolver gives these addresses."""
    label = "_".join(addresses).replace(".", "-").replace(":", "x")
    return "at_" + label.replace("-", "_"), f"{label}.test"


def _guarded(port):
    tools = {}
    mixed = [(PUBLIC, "10.7.7.7"), ("10.7.7.8", "127.0.0.1")]
    for addresses in [*((one,) for one in [*NEVER, *PRIVATE, PUBLIC]), *mixed]:
        name, host = named(*addresses)
        url = f"http://{host}:{port}/guarded/{name}"
        tools[f"private.{name}"] = http(url)
        tools[f"public.{name}"] = http(url, private=False)
        tools[f"publicmcp.{name}"] = http(url, private=False, kind="mcp", tool="Say")
    return tools


def everything(house, secure_port, mcp_port, closed_port):
    upstream = f"http://127.0.0.1:{mcp_port}"
    say = {"kind": "mcp", "tool": "Say"}
    tools = {
        **tools_in(example(), {"http://127.0.0.1:8006": house.url}),
        **everywhere(house),
        **tools_in(documented("http", "yaml"), {"http://127.0.0.1:8123": house.url}),
        **tools_in(documented("mcp", "yaml"), {"http://127.0.0.1:8123": upstream}),
        **_guarded(house.port),
        "house.audited": doing(house, effect="write", method="POST", audit=["tag", "door"]),
        "house.text": doing(house, output={"type": "string"}),
        "house.picture": doing(house, output={"type": "string", "format": "binary"}),
        "house.commas": doing(house, lists="comma"),
        "house.hasty": doing(house, timeout=0.05),
        "house.fixed": http(f"{house.url}/fixed?scope=public"),
        "house.strict": http(f"{house.url}/strict", method="POST", input=_STRICT),
        "house.down": http(f"http://127.0.0.1:{closed_port}/"),
        "house.unknown": http("http://unknown.test/"),
        "house.rebinds": http(f"http://rebinds.test:{house.port}/rebinds"),
        "house.secure": http(f"https://house.test:{secure_port}/secure"),
        "house.misnamed": http(f"https://127-0-0-1.test:{secure_port}/misnamed"),
        "up.say": http(f"http://house.test:{mcp_port}/api/mcp", **say),
        "up.old": http(f"{upstream}/old/mcp", **say),
        "up.moved": http(f"{upstream}/moved/mcp", **say),
        "up.stranger": http(f"{upstream}/api/mcp", **say, headers={}),
        "up.down": http(f"http://127.0.0.1:{closed_port}/", **say),
        "own.fails": python("1 / 0"),
        "own.nests": python("tools['own.nests'].run()"),
        "own.marks": python("import json\nseen = hasattr(json, 'm')\njson.m = 1\n[seen, context]"),
    }
    callers = {
        "reader": {"token": READER, "tools": ["data.*"]},
        "doorman": {"token": DOORMAN, "tools": ["house.change"]},
        "wide": {"token": WIDE, "tools": ["house.*"]},
        **yaml.safe_load(documented("Who may call what", "yaml", "tools.md"))["callers"],
    }
    return {"tools": tools, "callers": callers}
