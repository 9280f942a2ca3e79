"""Finds the tools that code names, to offer them when the code is saved as a program."""

import ast


def dotted_names(source: str) -> set[str]:
    """Each `tools["a.b"]`, and each dotted name that the code reaches through an import."""
    nodes = list(ast.walk(ast.parse(source)))
    imported: dict[str, str] = {}
    starred: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                imported[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            imported |= {one.asname or one.name: f"{node.module}.{one.name}" for one in node.names}
            starred += [str(node.module) for one in node.names if one.name == "*"]

    def meanings(node: ast.AST) -> list[str]:
        match node:
            case ast.Name(name):
                return [imported[name]] if name in imported else [f"{m}.{name}" for m in starred]
            case ast.Attribute(value, name):
                return [f"{start}.{name}" for start in meanings(value)]
            case ast.Subscript(ast.Name("tools"), ast.Constant(str(name))):
                return [name]
            case ast.Call(ast.Attribute(ast.Name("tools"), "get"), [ast.Constant(str(name)), *_]):
                return [name]
        return []

    return {name for node in nodes for name in meanings(node)}
