"""Source compiled under the policy, and the rule that picks its result."""

import ast
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CodeType

from executor_guest.policy import rules
from executor_guest.policy.imports import Imports
from executor_guest.policy.transformer import Policy
from executor_guest.policy.validator import MAX_DEPTH, syntax_refusal

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


@dataclass(frozen=True)
class Program:
    code: CodeType
    assigns_result: bool

    def result(self, variables: Mapping[str, object]) -> object:
        """Pick the run's result.

        That is the last value assigned to `_` with `=`, else the final expression unless it is
        None, else the variable `result`.
        """
        if "_assigned_" in variables and "_" in variables:
            return variables["_assigned_"]
        if (last := variables.get("_last_")) is not None:
            return last
        return variables.get("result") if self.assigns_result else None


def compile_program(source: str, imports: Imports) -> Program:
    """Raises `CodeRejected`, also for errors that only a compiler finds, such as `nonlocal x`."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 8 * MAX_DEPTH)
    try:
        tree = Policy(imports).visit(ast.parse(source, rules.FILENAME))
        assigns_result = "result" in source and _assigns_result(tree, at_module_scope=True)
        _record_underscore(tree, at_module_scope=True)
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            tree.body[-1] = _assignment("_last_", last.value, last)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code = compile(tree, rules.FILENAME, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        raise syntax_refusal(error, source) from None
    finally:
        sys.setrecursionlimit(limit)
    return Program(code, assigns_result)


def _assignment(name: str, value: ast.expr, place: ast.stmt) -> ast.stmt:
    target = ast.copy_location(ast.Name(name, ast.Store()), place)
    return ast.copy_location(ast.Assign([target], value), place)


def _declarations(scope: ast.AST, name: str) -> Iterator[ast.Global]:
    """Yield the `global` statements that list `name` in this scope, skipping nested scopes."""
    for field in _BLOCKS:
        for statement in getattr(scope, field, ()):
            if isinstance(statement, ast.Global) and name in statement.names:
                yield statement
            elif not isinstance(statement, _SCOPES):
                yield from _declarations(statement, name)


def _record_underscore(node: ast.AST, *, at_module_scope: bool) -> None:
    """Insert `_assigned_ = _` after each plain assignment to the global `_`.

    A throwaway use, as in `for _ in` or `a, _ =`, then cannot replace the result.
    """
    if isinstance(node, _SCOPES):
        declaration = next(_declarations(node, "_"), None)
        at_module_scope = declaration is not None
        if declaration:
            node.body.insert(
                int(ast.get_docstring(node) is not None),
                ast.copy_location(ast.Global(["_assigned_"]), declaration),
            )
    for field in _BLOCKS:
        block = getattr(node, field, [])
        for position in reversed(range(len(block))):
            statement = block[position]
            if hasattr(statement, "body") or isinstance(statement, ast.Match):
                _record_underscore(statement, at_module_scope=at_module_scope)
            elif at_module_scope and _assigns_underscore(statement):
                value = ast.copy_location(ast.Name("_", ast.Load()), statement)
                block.insert(position + 1, _assignment("_assigned_", value, statement))


def _assigns_underscore(statement: ast.AST) -> bool:
    match statement:
        case ast.Assign(targets=targets):
            return any(isinstance(target, ast.Name) and target.id == "_" for target in targets)
        case ast.AugAssign(target=ast.Name(id="_")):
            return True
        case ast.AnnAssign(target=ast.Name(id="_"), value=ast.expr()):
            return True
    return False


def _assigns_result(node: ast.AST, *, at_module_scope: bool) -> bool:
    if isinstance(node, _SCOPES):
        at_module_scope = any(_declarations(node, "result"))
    if isinstance(node, ast.Name):
        return at_module_scope and node.id == "result" and isinstance(node.ctx, ast.Store)
    return any(
        _assigns_result(child, at_module_scope=at_module_scope)
        for child in ast.iter_child_nodes(node)
        if not (isinstance(node, ast.comprehension) and child is node.target)
    )
