"""Compares two OpenAPI documents: the newer may accept more and say more, and nothing else."""

_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_ANY = "any"


def breaks(old, new):
    """A sentence for each change that could break a caller who was written against `old`."""
    found = []
    new_paths = _inlined(new["paths"], new)
    for path, operations in _inlined(old["paths"], old).items():
        for method, operation in operations.items():
            where = f"{method.upper()} {path}"
            if today := new_paths.get(path, {}).get(method):
                found += _operation(where, operation, today)
            else:
                found.append(f"{where} is gone")
    for name, scheme in old["components"]["securitySchemes"].items():
        if new["components"]["securitySchemes"].get(name) != scheme:
            found.append(f"the security scheme {name} has changed")
    return found


def _inlined(node, document):
    """Without references, since the name of a schema is nothing to a caller."""
    if isinstance(node, list):
        return [_inlined(item, document) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        return _inlined(document["components"]["schemas"][name], document)
    return {key: _inlined(value, document) for key, value in node.items()}


def _operation(where, old, new):
    accepted = new.get("security", [{}])  # {} is a request without a token.
    if {} not in accepted and any(way not in accepted for way in old.get("security", [{}])):
        yield f"{where} wants other credentials"
    for parameter in new.get("parameters", []):
        if parameter.get("required") and parameter not in old.get("parameters", []):
            yield f"{where} parameter {parameter['name']} is newly required"
    body, new_body = old.get("requestBody", {}), new.get("requestBody", {})
    if new_body.get("required") and not body.get("required"):
        yield f"{where} request is newly required"
    yield from _content(f"{where} request", body, new_body, request=True)
    for status, reply in old["responses"].items():
        yield from _content(f"{where} {status}", reply, new["responses"].get(status, {}))


def _content(where, old, new, *, request=False):
    for media_type, body in old.get("content", {}).items():
        if (today := new.get("content", {}).get(media_type)) is None:
            yield f"{where} as {media_type} is gone"
        elif "schema" in body:
            yield from _schema(where, body["schema"], today.get("schema", {}), request)


def _by_type(schema):
    return {choice.get("type", _ANY): choice for choice in schema.get("anyOf", [schema])}


def _schema(where, old, new, request):
    was, now = _by_type(old), _by_type(new)
    if request and _ANY in now:
        return
    if was.keys() - now.keys() or (now.keys() - was.keys() and not request):
        yield f"{where} was {' or '.join(was)}, and is {' or '.join(now)}"
        return
    for kind, choice in was.items():
        yield from (_accepts_less if request else _promises_less)(where, choice, now[kind])
        for name, field in choice.get("properties", {}).items():
            if name in now[kind].get("properties", {}):
                yield from _schema(f"{where}.{name}", field, now[kind]["properties"][name], request)
            else:
                yield f"{where}.{name} is gone"
        for key in ("items", "additionalProperties"):
            inner = [side.get(key) for side in (choice, now[kind])]
            inner = [schema if isinstance(schema, dict) else {} for schema in inner]
            if any(inner):
                yield from _schema(f"{where}[]", *inner, request)


def _accepts_less(where, old, new):
    for name in new.get("required", []):
        if name not in old.get("required", []):
            yield f"{where}.{name} is newly required"
    if "enum" in new and not ("enum" in old and set(old["enum"]) <= set(new["enum"])):
        yield f"{where} takes fewer values"
    if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        yield f"{where} refuses unknown fields"
    for key in ("pattern", "const"):
        if key in new and new[key] != old.get(key):
            yield f"{where} has a new {key}"
    for keys, tighter in ((_LOWER_BOUNDS, max), (_UPPER_BOUNDS, min)):
        for key in keys:
            if key in new and (key not in old or tighter(old[key], new[key]) != old[key]):
                yield f"{where} has a tighter {key}"


def _promises_less(where, old, new):
    for name in old.get("required", []):
        if name in new.get("properties", {}) and name not in new.get("required", []):
            yield f"{where}.{name} may be missing"
    if "enum" in old and set(old["enum"]) != set(new.get("enum", [])):
        yield f"{where} has other values: {new.get('enum', 'any')}"
