"""Our RestrictedPython policy: refuses what `rules` forbids, and inserts run-time guards.

Attributes are the only way from one object to another that code was not given, so they are all
that is guarded. Subscripts, loops, calls and unpacking compile as written, which keeps CPython's
evaluation order and speed. A node that neither RestrictedPython nor this module knows is refused.

    x.name            as written
    x._name           _private_(x, "_name")._name
    x.format          _getattr_(x, "format")
    case C(a, b):     case _ if _patterns_.stage("p0", C, ...): pass
                      case _patterns_.p0(a, b):
"""

import ast
import string
from typing import Any, TypeVar

from RestrictedPython.transformer import RestrictingNodeTransformer

from executor_guest.policy import rules, validator
from executor_guest.policy.imports import Imports, Level
from executor_guest.policy.rules import Access

_Node = TypeVar("_Node", bound=ast.AST)

# Nodes that RestrictedPython's default policy refuses, rewrites or does not know.
_AS_WRITTEN = frozenset(
    """
    Module Name Call Subscript Assign AugAssign AnnAssign For With comprehension Nonlocal TryStar
    FunctionDef Lambda AsyncFunctionDef Await AsyncFor AsyncWith Import ImportFrom ExceptHandler
    match_case MatchValue MatchSingleton MatchSequence MatchMapping MatchClass MatchStar MatchAs
    MatchOr TypeAlias TypeVar ParamSpec TypeVarTuple
    """.split()
)
# Common nodes that it lets pass. Naming them here only spares its slower dispatch.
_PASSED = frozenset(
    "Expr Return If BinOp Compare keyword Dict List Tuple JoinedStr FormattedValue".split()
)
_GUARDED = frozenset({"Attribute", "ClassDef", "Match"})  # Except at the full level
_LEAVES = (ast.Constant, ast.expr_context, ast.operator, ast.cmpop)
_GUARDS = ("_getattr_", "_private_", "_type_", "_own_", "_patterns_")


class Policy(RestrictingNodeTransformer):
    def __init__(self, imports: Imports) -> None:
        super().__init__()
        self._imports = imports
        self._as_written = _AS_WRITTEN | _GUARDED if imports.level is Level.FULL else _AS_WRITTEN
        self._class_name = ""
        self._patterns = 0

    def error(self, node: ast.AST, info: str) -> None:
        raise validator.CodeRejected(info, getattr(node, "lineno", None))

    def visit(self, node: ast.AST) -> Any:
        if type(node) is ast.Name and validator.is_plain_name(node.id):
            return node
        if type(node).__name__ in _PASSED:
            return self.node_contents_visit(node)
        if refusal := validator.node_refusal(node, self._imports):
            self.error(node, refusal)
        if type(node).__name__ in self._as_written and not getattr(node, "is_lazy", False):
            return self.node_contents_visit(node)
        return super().visit(node)

    def node_contents_visit(self, node: _Node) -> _Node:
        """Visit the children. It is twice as fast as the base class, as no visitor drops a node."""
        for name in node._fields:
            value = getattr(node, name, None)
            if isinstance(value, list):
                value[:] = [
                    self.visit(v) if isinstance(v, ast.AST) and not isinstance(v, _LEAVES) else v
                    for v in value
                ]
            elif isinstance(value, ast.AST) and not isinstance(value, _LEAVES):
                setattr(node, name, self.visit(value))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.value, ast.Attribute) and validator.is_class_name(node):
            self.node_contents_visit(node.value)
            return node
        self.node_contents_visit(node)
        access = rules.access(node.attr)
        if access is Access.PRIVATE:
            node.value = self._guard_owner(node.value, node.attr)
        elif access is Access.VETTED and isinstance(node.ctx, ast.Load) and not _is_harmless(node):
            return _at(node, _call("_getattr_", node.value, ast.Constant(node.attr)))
        elif access is Access.VETTED and not isinstance(node.ctx, ast.Load):
            node.value = _at(node, _call("_private_", node.value, ast.Constant(node.attr)))
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        body, node.body = node.body, []
        self.node_contents_visit(node)
        outer, self._class_name = self._class_name, node.name
        node.body = [self.visit(statement) for statement in body]
        self._class_name = outer
        # Code can supply a class body's namespace, so declare the guards global there.
        after_docstring = 0 if ast.get_docstring(node, clean=False) is None else 1
        node.body.insert(after_docstring, _at(node, ast.Global(list(_GUARDS))))
        return node

    def visit_Match(self, node: ast.Match) -> ast.Match:
        self.node_contents_visit(node)
        cases: list[ast.match_case] = []
        for case in node.cases:
            patterns = [part for part in ast.walk(case.pattern) if isinstance(part, ast.MatchClass)]
            cases += [self._stage(part) for part in patterns if _needs_guard(part)]
            cases.append(case)
        node.cases = cases
        return node

    def _guard_owner(self, owner: ast.expr, attribute: str) -> ast.expr:
        prefix = self._class_name.lstrip("_")
        mangled = f"_{prefix}{attribute}" if prefix and attribute.startswith("__") else attribute
        guarded: ast.expr = _call("_private_", owner, ast.Constant(mangled))
        if isinstance(owner, ast.Name):  # Skip the guard's call for a class that has passed it.
            known = ast.Compare(_call("_type_", owner), [ast.In()], [_name("_own_")])
            guarded = ast.IfExp(known, owner, guarded)
        return _at(owner, guarded)

    def _stage(self, pattern: ast.MatchClass) -> ast.match_case:
        """Point a class pattern at a checked stand-in, and return the case that makes it."""
        slot = f"p{self._patterns}"
        self._patterns += 1
        keywords = ast.Tuple([ast.Constant(name) for name in pattern.kwd_attrs], ast.Load())
        stage = ast.Call(
            ast.Attribute(_name("_patterns_"), "stage", ast.Load()),
            [ast.Constant(slot), pattern.cls, ast.Constant(len(pattern.patterns)), keywords],
            [],
        )
        pattern.cls = _at(pattern, ast.Attribute(_name("_patterns_"), slot, ast.Load()))
        return _at(pattern, ast.match_case(ast.MatchAs(), stage, [ast.Pass()]))


def is_plain_template(template: str) -> bool:
    """Whether `str.format` would read no attribute to fill this template."""
    try:
        return not any(
            "." in (field or "") or (spec and "{" in spec and not is_plain_template(spec))
            for _, field, spec, _ in string.Formatter().parse(template)
        )
    except ValueError:
        return False


def _is_harmless(node: ast.Attribute) -> bool:
    match node:
        case ast.Attribute(value=ast.Constant(value=str(template)), attr="format" | "format_map"):
            return is_plain_template(template)
    return False


def _needs_guard(pattern: ast.MatchClass) -> bool:
    names = pattern.kwd_attrs
    return bool(pattern.patterns) or any(rules.access(name) is not Access.PLAIN for name in names)


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(guard: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_name(guard), list(arguments), [])


def _at(place: ast.AST, new: _Node) -> _Node:
    """Copy `place`'s source location to the new nodes. Nodes that have a location keep theirs."""
    if not hasattr(new, "lineno"):
        ast.copy_location(new, place)
        for child in ast.iter_child_nodes(new):
            _at(place, child)
    return new
