"""Calls one of the entry's tools from code, with the arguments as Python's text."""

_NAMESPACES = ("home", "ruled", "relayed", "locked_out")
TOOLS = ["*", *(f"{name}.{write}" for name in _NAMESPACES for write in ("call_service", "notify"))]
START = f"import {', '.join(_NAMESPACES)}\nfrom datetime import *\n"


def call(text):
    """From `home light.turn_on 'light.x', a=1` to the call."""
    namespace, action, *rest = text.split(" ", 2)
    return f"{namespace}.call_service(*{action.split('.')}, {''.join(rest)})"


def run(service, call, **context):
    return service.run(f"{START}await {call}", tools=TOOLS, context=context)


def answer(service, call, **context):
    return service.value(f"{START}await {call}", tools=TOOLS, context=context)


def error(service, call, **context):
    reply = run(service, call, **context)
    assert (reply["error"] or "").startswith("ToolError"), reply
    return reply["error"]


def planned(service, call):
    """The write as it would be sent, or why it is refused."""
    body = {"code": f"{START}await {call}", "tools": TOOLS}
    reply = service.http.post("/dry-run", json=body).raise_for_status().json()
    return reply["error"] or reply["planned"][0]


def naive(moment):
    return moment.replace(tzinfo=None).isoformat()


def column(rows, name):
    return [row[name] for row in rows]
