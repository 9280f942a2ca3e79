"""Finds code that would replace a program's `state` by accident, as `for state in rows` does.

Whatever the global `state` holds at the end is saved. A function's or a comprehension's own
variable of that name does no harm.
"""

import ast
from collections.abc import Collection, Iterator

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def first_line(source: str, tools: Collection[str]) -> int | None:
    """The first line that binds the global `state` to anything but the program's own dict."""
    tree = ast.parse(source)
    scopes = [tree, *filter(_declares_global, ast.walk(tree))]
    nodes = [node for scope in scopes for node in _in_scope(scope)]
    harmless = {id(target) for node in nodes for target in _harmless_targets(node)}
    lines = (
        getattr(node, "lineno", 1)
        for node in nodes
        if _binds_state(node, tools) and id(node) not in harmless
    )
    return min(lines, default=None)


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of one scope, without those of the functions and classes in it."""
    waiting = list(ast.iter_child_nodes(scope))
    for node in waiting:
        yield node
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def _declares_global(scope: ast.AST) -> bool:
    return isinstance(scope, _SCOPES) and any(
        isinstance(node, ast.Global) and "state" in node.names for node in _in_scope(scope)
    )


def _binds_state(node: ast.AST, tools: Collection[str]) -> bool:
    match node:
        case ast.Name(id="state", ctx=ast.Store() | ast.Del()) | ast.MatchMapping(rest="state"):
            return True
        case ast.ImportFrom(module=module, names=[ast.alias(name="*")]):
            return f"{module}.state" in tools
        case ast.alias(name=name, asname=asname):
            return (asname or name) == "state"
    return getattr(node, "name", None) == "state"  # A def, a class, `except as` or a pattern


def _harmless_targets(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.comprehension(target=target):
            yield from ast.walk(target)
        case ast.Assign(targets=targets, value=value) if _is_own_dict(value):
            yield from targets
        case ast.AnnAssign(target=target, value=value) if value is None or _is_own_dict(value):
            yield target
        case ast.AugAssign(target=target, op=ast.BitOr()):
            yield target


def _is_own_dict(value: ast.expr) -> bool:
    """Whether this is a dict that the code spells out, or one that it makes from `state`."""
    match value:
        case ast.DictComp() | ast.Name(id="state"):
            return True
        case ast.Dict(keys=keys, values=values):
            return _is_own_union([one for key, one in zip(keys, values, strict=True) if not key])
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _is_own_union([left, right])
        case ast.BoolOp(values=choices):
            return all(map(_is_own_dict, choices))
        case ast.IfExp(body=body, orelse=orelse):
            return _is_own_dict(body) and _is_own_dict(orelse)
        case ast.Call(func=ast.Name(id="dict"), args=args, keywords=keywords):
            return _is_own_union([*args, *(one.value for one in keywords if not one.arg)])
        case ast.Call(func=ast.Attribute(value=ast.Name(id="state"), attr="copy")):
            return True
    return False


def _is_own_union(parts: list[ast.expr]) -> bool:
    """Another dict may be merged into `state`, but may not take its place."""
    nodes = (node for part in parts if _is_own_dict(part) for node in ast.walk(part))
    has_state = any(isinstance(node, ast.Name) and node.id == "state" for node in nodes)
    return has_state or all(map(_is_own_dict, parts))
