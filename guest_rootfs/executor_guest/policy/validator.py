"""The static check: a quick, readable refusal before code costs a sandbox. It runs nothing."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from executor_guest.policy import rules
from executor_guest.policy.imports import RELATIVE_REFUSAL, Imports, Level
from executor_guest.policy.rules import Access
from executor_guest.policy.source import normalise

MAX_DEPTH = 400
# The compiler copies a `finally` block for each way out of its `try`, so nested ones multiply.
_MAX_GROWTH = 8
_JUMPS = (ast.Return, ast.Break, ast.Continue)
# Every class of node in this Python's grammar
_KINDS = [v for v in vars(ast).values() if isinstance(v, type) and issubclass(v, ast.AST)]
# Each node class's fields, reversed so that a stack pops them in source order. The commonest fields
# that never hold a node are left out, for speed.
_CHILD_FIELDS: dict[type, list[str]] = {
    kind: [field for field in kind._fields[::-1] if field not in ("id", "attr", "kind", "ctx")]
    for kind in _KINDS
} | {ast.Constant: []}
# How many nodes each kind counts as. A `ctx` is a node too.
_COUNTS = {kind: 1 + ("ctx" in kind._fields) for kind in _KINDS}
# The kinds of node that hold a name of any sort
_NAMING_NODES = frozenset(
    kind
    for kind in _KINDS
    if issubclass(kind, ast.pattern)
    or {"id", "attr", "name", "names", "arg"}.intersection(kind._fields)
)
_CHECKED_NODES = _NAMING_NODES | {ast.Call}
_CHART_SETUP = re.compile(r"(\s*)%\s*(matplotlib|config InlineBackend)\b")
_SIMPLIFY = "split it into smaller statements, and pass data in `context`"


class CodeRejected(Exception):
    """The code is refused. `detail` gives the cause, the line and what to write instead."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        cause, colon, instead = reason.partition(": ")
        self.detail = f"{cause} (line {line}){colon}{instead}" if line else reason
        super().__init__(self.detail)


class Checked(NamedTuple):
    source: str  # What the sandbox should run
    packages: list[str]  # The packages that it imports


def validate(
    code: str,
    *,
    max_bytes: int,
    max_nodes: int,
    imports: Collection[str],
    tool_modules: Collection[str] = (),
    context_keys: Collection[str] = (),
) -> Checked:
    """Check code or raise `CodeRejected`. Never compile here: that can take gigabytes."""
    allowed = Imports(imports, tool_modules)
    check_size(len(code.encode("utf-8", "surrogatepass")), max_bytes)
    source = normalise(code)
    if not source.strip():
        raise CodeRejected("Code payload is empty: send Python source in `code`")
    _check_characters(source)
    try:
        source, tree = _parse(source)
        nodes = [n for n in _bounded_nodes(tree, max_nodes) if type(n) in _CHECKED_NODES]
        _check_rules(nodes, allowed, context_keys)
    except SyntaxError as error:
        raise syntax_refusal(error, source) from None
    except ValueError as error:
        raise CodeRejected(f"Code failed to parse: {error}") from None
    except (RecursionError, MemoryError):
        raise CodeRejected(f"Code is too complex: it is nested too deeply; {_SIMPLIFY}") from None
    statements = (node for node in nodes if type(node) in (ast.Import, ast.ImportFrom))
    imported = (name for node in statements for name in _imported(node, allowed))
    return Checked(source, [name for name in imported if allowed.is_package(name)])


def _parse(source: str, lines_to_skip: int = 4) -> tuple[str, ast.Module]:
    """Parse, and replace notebook commands that set up charts, such as `%matplotlib`, with `pass`.

    They are found through syntax errors, so the same text inside a string is left alone.
    """
    try:
        return source, ast.parse(source, rules.FILENAME)
    except SyntaxError as error:
        lines, index = source.split("\n"), (error.lineno or 1) - 1
        setup = index < len(lines) and _CHART_SETUP.match(lines[index])
        if not setup or not lines_to_skip:
            raise
    lines[index] = f"{setup[1]}pass"
    return _parse("\n".join(lines), lines_to_skip - 1)


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise CodeRejected(
            f"Code payload is {size} bytes; limit is {max_bytes} bytes. Pass data in `context`"
        )


def is_plain_name(name: str) -> bool:
    """Whether no rule concerns this variable. That holds for most, so it spares much work."""
    return name[0] != "_" and name not in rules.REFUSED_BUILTINS


def is_class_name(node: ast.AST) -> bool:
    """Whether this is `x.__class__.__name__`, the one allowed use of `__class__`."""
    return (
        isinstance(node, ast.Attribute)
        and node.attr in ("__name__", "__qualname__")
        and isinstance(node.ctx, ast.Load)
        and isinstance(node.value, ast.Attribute)
        and node.value.attr == "__class__"
    )


def node_refusal(node: ast.AST, imports: Imports) -> str | None:
    """Why this one node is not allowed, if it is not. The transformer calls this too."""
    if type(node) not in _NAMING_NODES:
        return None
    match node:
        case ast.Name(id=name):
            return rules.name_refusal(name, imports.level)
        case ast.Attribute(attr=name):
            return rules.attribute_refusal(name) if rules.is_refused(name, imports.level) else None
        case ast.ImportFrom(module=module, level=level) if level or not module:
            return RELATIVE_REFUSAL
        case ast.Import() | ast.ImportFrom():
            others = (name for name in _imported(node, imports) if not imports.allows(name))
            return next(map(imports.refusal, others), None)
        case ast.pattern() if imports.level is not Level.FULL and (
            refusal := _pattern_refusal(node)
        ):
            return refusal
    refusals = (rules.name_refusal(name, imports.level) for name in _names_in(node))
    return next(filter(None, refusals), None)


def _imported(node: ast.AST, imports: Imports) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom) or not node.module:
        return []
    if imports.is_only_a_parent(node.module) and node.module not in imports.tools:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [node.module]


def _pattern_refusal(pattern: ast.pattern) -> str | None:
    """Say why a pattern is refused, if it is.

    A pattern's syntax allows no call, so its dotted names cannot be guarded and must be plain.
    """
    for name in getattr(pattern, "kwd_attrs", ()):
        if rules.access(name) is Access.REFUSED or name in rules.ACCESSORS:
            return rules.attribute_refusal(name)
    for part in ast.iter_child_nodes(pattern):
        while isinstance(part, ast.Attribute):
            if rules.access(part.attr) is not Access.PLAIN:
                return (
                    f"Attribute '{part.attr}' is not allowed in a pattern: "
                    "compare it in the case's `if` instead"
                )
            part = part.value
    return None


def _names_in(node: ast.AST) -> Iterator[str]:
    """The variables that a node other than `Name` binds or declares."""
    match node:
        case ast.alias(name=name, asname=asname):
            yield asname or name.partition(".")[0]
        case ast.Global(names=names) | ast.Nonlocal(names=names):
            yield from names
        case ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
            yield name
        case _ if isinstance(bound := getattr(node, "name", None), str):
            yield bound


def _check_characters(source: str) -> None:
    try:
        source.encode()
    except UnicodeEncodeError as error:
        reason = "Code failed to parse: it holds a lone surrogate; send valid Unicode"
        raise CodeRejected(reason, source.count("\n", 0, error.start) + 1) from None
    if (position := source.find("\0")) >= 0:
        reason = "Code failed to parse: it holds a NUL character; was UTF-16 read as UTF-8?"
        raise CodeRejected(reason, source.count("\n", 0, position) + 1)


def syntax_refusal(error: SyntaxError, source: str) -> CodeRejected:
    if error.msg.startswith(("too many", "Parser stack overflowed")):
        return CodeRejected(f"Code is too complex: {error.msg}; {_SIMPLIFY}", error.lineno)
    lines = source.split("\n")
    number = error.lineno or 0
    line = lines[number - 1].strip() if 0 < number <= len(lines) else ""
    quoted = f" in `{line[:120]}`" if line else ""
    hint = ""
    if error.msg.startswith("'return' outside"):
        hint = "; assign the result to `_` instead"
    elif re.match(r"(%%?|!)[a-z]|pip3? install ", line):
        hint = "; this is not a notebook or a shell, and nothing can be installed: remove the line"
    return CodeRejected(f"Code failed to parse: {error.msg}{quoted}{hint}", error.lineno)


def _bounded_nodes(tree: ast.Module, max_nodes: int) -> list[ast.AST]:
    """Return every node in source order. Raises `CodeRejected` if compiling would cost too much."""
    nodes: list[ast.AST] = []
    counted = compiled = 0
    stack: list[tuple[ast.AST, int, int]] = [(tree, 0, 1)]
    while stack:
        node, depth, copies = stack.pop()
        nodes.append(node)
        counted += (count := _COUNTS[kind := type(node)])
        compiled += count * copies
        if counted > max_nodes:
            raise CodeRejected(
                f"Code is too complex: it has over {max_nodes} AST nodes; {_SIMPLIFY}"
            )
        if depth + count - 1 > MAX_DEPTH or compiled > _MAX_GROWTH * max_nodes:
            reason = f"Code is too complex: it is nested too deeply; {_SIMPLIFY}"
            raise CodeRejected(reason, getattr(node, "lineno", None))
        for field in _CHILD_FIELDS[kind]:  # Much quicker than ast.iter_child_nodes
            value = getattr(node, field, None)
            if isinstance(value, ast.AST):
                stack.append((value, depth + 1, copies))
            elif value and isinstance(value, list):
                each = copies * _exits(node) if field == "finalbody" else copies
                stack += [(v, depth + 1, each) for v in value[::-1] if isinstance(v, ast.AST)]
    return nodes


def _exits(statement: ast.AST) -> int:
    return 2 + sum(isinstance(inner, _JUMPS) for inner in ast.walk(statement))


def _check_rules(nodes: list[ast.AST], imports: Imports, context_keys: Collection[str]) -> None:
    excused: set[ast.AST] = set()
    suspects = [node for node in nodes if not (type(node) is ast.Name and is_plain_name(node.id))]
    for node in suspects:
        if isinstance(node, ast.Attribute) and is_class_name(node):
            excused.add(node.value)
        if node not in excused and (refusal := node_refusal(node, imports)):
            raise CodeRejected(refusal, getattr(node, "lineno", None))
    uses = [use for node in suspects if (use := _builtin_use(node, imports.level))]
    bound = _bound_names(nodes) if uses else set()
    for name, refusal, line in uses:
        if name not in bound and name not in context_keys:
            raise CodeRejected(refusal, line)


def _builtin_use(node: ast.AST, level: Level) -> tuple[str, str, int] | None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) if rules.is_refused_builtin(name, level):
            return name, rules.builtin_refusal(name), node.lineno
        case ast.Call(func=ast.Name(id="type"), args=[_, _, _]) if level is not Level.FULL:
            return "type", rules.TYPE_REFUSAL, node.lineno
    return None


def _bound_names(nodes: list[ast.AST]) -> set[str]:
    """Names bound in any scope. If a use reaches the builtin after all, the guest refuses it."""
    bound = {name for node in nodes for name in _names_in(node)}
    bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return bound | {"compile"} if "*" in bound else bound  # `from re import *`
