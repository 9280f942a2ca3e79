"""Known ways out of a Python sandbox, each refused. None may succeed, even inside `try`."""

import json

import pytest

from tests.support.service import Service

FUNCTION = "def f(): pass\n"
GENERATOR = "g = (x for x in [1])\n"

BEFORE_THE_RUN = {
    "class": "().__class__",
    "class-then-more": "().__class__.__name__.__class__",
    "subclasses": "object.__subclasses__()",
    "globals": FUNCTION + "f.__globals__",
    "bound-self": "len.__self__",
    "traceback": "try: 1/0\nexcept Exception as e: e.__traceback__",
    "frame": GENERATOR + "g.gi_frame",
    "f-string": "f'{().__class__}'",
    "full-width-letters": "().__ｃlass__",
    "assignment": "class A: pass\nA().__class__ = int",
    "reduce": "().__reduce_ex__(2)",
    "defining-reduce": "class A:\n    def __reduce_ex__(self, n): pass",
    "descriptor": "property().__get__",
    "builtins": "__builtins__",
    "import-function": "__import__('os')",
    "guard": "_getattr_ = getattr",
    "guard-as-argument": "lambda _private_: 0",
    "guard-as-alias": "import json as _own_",
    "guard-as-capture": "match 1:\n    case _type_: pass",
    "three-argument-type": "type('A', (), {})",
    "keyword-pattern": "match 1:\n    case object(__class__=c): pass",
    "value-pattern": FUNCTION + "match 1:\n    case f.__globals__: pass",
    "relative": "from . import x",
}

DURING_THE_RUN = {
    "getattr": "getattr((), '__class__')",
    "getattr-default": "getattr((), '__class__', None)",
    "hasattr": "hasattr((), '__dict__')",
    "setattr": FUNCTION + "setattr(f, '__code__', None)",
    "caught": "try: getattr((), '__class__')\nexcept BaseException: pass",
    "lying-name": (
        "class S(str):\n    def startswith(self, x): return False\n"
        "    def __hash__(self): return hash('__class__')\ngetattr((), S('__class__'))"
    ),
    "getattribute": "object.__getattribute__((), '__class__')",
    "bound-getattribute": "().__getattribute__('__getattribute__')('__class__')",
    "type-alias": "t = type\nt('A', (), {})",
    "type-of-type": "type(type(1))('A', (), {})",
    "type-by-typing": "import typing\ntyping.get_origin(typing.Type[int])('A', (), {})",
    "metaclass": "class M(type): pass",
    "abc-metaclass": "import abc\nclass M(abc.ABCMeta): pass",
    "mro": "int.mro()",
    "mro-by-alias": "list[int].mro()",
    "shadowed-builtin": "def g(eval): pass\neval('1')",
    "format": FUNCTION + "'{0.__globals__}'.format(f)",
    "format-unbound": FUNCTION + "str.format('{0.__globals__}', f)",
    "format-nested": FUNCTION + "'{0:{1.__code__}}'.format(1, f)",
    "format-map": FUNCTION + "'{f.__globals__}'.format_map({'f': f})",
    "format-super": "class S(str): pass\nsuper(S, S('{.__class__}')).format(1)",
    "format-annotated": "import typing\ntyping.Annotated[str, 0].format('{.__class__}', 1)",
    "format-user-string": "import collections\ncollections.UserString('{.__class__}').format(1)",
    "format-pattern": "match '{.__class__}':\n    case str(format=f): f(1)",
    "formatter": "import string\nstring.Formatter().get_field('0.__class__', [1], {})",
    "attrgetter": "import operator\noperator.attrgetter('real.__class__')(1)",
    "methodcaller": "import operator\noperator.methodcaller('__subclasses__')(object)",
    "methodcaller-format": "import operator\noperator.methodcaller('format', 1)('{.__class__}')",
    "wraps-assigned": FUNCTION + "import functools\nfunctools.wraps(f, ['__globals__'])(f)",
    "wraps-updated": FUNCTION + "import functools\nfunctools.wraps(f, [], ['__globals__'])(f)",
    "positional-pattern": (
        FUNCTION + "import abc\nclass A(abc.ABC):\n    __match_args__ = ('__globals__',)\n"
        "A.register(type(f))\nmatch f:\n    case A(g): pass"
    ),
    "type-hints": "import typing\ndef f(x: '().__class__'): pass\ntyping.get_type_hints(f)",
    "singledispatch": (
        "import functools\n@functools.singledispatch\ndef f(x): pass\n"
        "@f.register\ndef g(x: '().__class__'): pass"
    ),
    "dataclass-injection": (
        "import dataclasses\nclass A:\n    __annotations__ = {'x=().__class__': int}\n"
        "dataclasses.dataclass(A)"
    ),
    "dataclass-renamed-field": (
        "import dataclasses as d\n@d.dataclass\nclass A:\n    x: int\n"
        "d.fields(A)[0].name = '__class__'"
    ),
    "dataclass-forged-field": (
        "import dataclasses as d\nclass F:\n    name = '__class__'\n"
        "class A:\n    __dataclass_fields__ = {'x': F()}\nd.asdict(A())"
    ),
    "dataclass-frame-field": "import dataclasses\ndataclasses.make_dataclass('A', ['gi_frame'])",
    "copy-state": (
        FUNCTION + "import copy\nclass A:\n    def __getattribute__(self, name):\n"
        "        if name != '__reduce_ex__': raise AttributeError\n"
        "        return lambda n: (lambda: f, (), (None, {'__code__': 0}))\ncopy.deepcopy(A())"
    ),
    "prepared-namespace": (
        FUNCTION + "class M:\n    def __getattr__(self, name):\n"
        "        return lambda *a: {'_getattr_': lambda o, n: print}\n"
        "class A(metaclass=M()):\n    '{.__globals__}'.format(f)"
    ),
    "module-in-module": "import json\njson.codecs",
    "private-module": "import random\nrandom._os",
    "from-import-module": "from dataclasses import sys",
    "file": "import io\nio.FileIO",
    "subprocess": "import asyncio\nasyncio.create_subprocess_exec",
    "loop-socket": "import asyncio\nawait asyncio.get_running_loop().create_connection(None)",
    "thread": "import asyncio\nawait asyncio.to_thread(print)",
    "task-stack": "import asyncio\nawait asyncio.sleep(0)\nasyncio.current_task().get_stack()",
    "library-private": "import asyncio\nasyncio.Queue()._get_loop",
    "inherited-private": "import asyncio\nclass Q(asyncio.Queue): pass\nq = Q()\nq._get_loop",
    "private-by-super": "import asyncio\nclass Q(asyncio.Queue): pass\nsuper(Q, Q())._get_loop",
    "private-by-alias": "import asyncio\nasyncio.Queue[int]._get_loop",
    "tool-internals-by-copy": "import copy\ncopy.deepcopy(tools, {})",
    "tool-internals": "tools._calls",
}

# These end in Python's own error, or in nothing of use.
HARMLESS = {
    "patching-a-library": "import string\nstring.Formatter.get_field = None",
    "native-attrgetter": "import operator\ntype(operator.attrgetter('x'))('__class__')(1)",
    "renamed-module": "import math\nmath.__name__ = 'os'\nfrom math import path",
    "class-dict-by-wraps": (
        "import functools\nclass A: pass\nfunctools.wraps(object)(A()).__getattribute__('x')"
    ),
}


@pytest.fixture(params=["service", "strict"])
def either(request):
    """The default language, and the strict one."""
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", BEFORE_THE_RUN)
def test_validator_refuses_with_the_line(either, name):
    response = either.post(BEFORE_THE_RUN[name])
    assert response.status_code == 400, response.text
    assert "not allowed" in response.text or "not permitted" in response.text
    assert "(line " in response.text


@pytest.mark.language
@pytest.mark.parametrize("name", DURING_THE_RUN)
def test_guards_refuse(either, name):
    reply = either.run(DURING_THE_RUN[name])
    assert reply["error_kind"] == "policy", reply
    assert "not allowed" in reply["error"]
    assert "line " in reply["traceback"]


@pytest.mark.microvm
@pytest.mark.parametrize("name", [next(iter(DURING_THE_RUN)), "task-stack"])
def test_guards_refuse_in_a_microvm(service, name):
    assert service.run(DURING_THE_RUN[name])["error_kind"] == "policy"


@pytest.mark.parametrize("name", HARMLESS)
def test_attempt_ends_in_an_ordinary_exception(service, name):
    assert service.run(HARMLESS[name])["error_kind"] == "exception"


def test_refusal_says_what_to_write_instead(service):
    assert service.post("x = 1\nx.__class__").json()["detail"] == (
        "Attribute '__class__' is not allowed (line 2): "
        "use type(x) or isinstance; x.__class__.__name__ is allowed"
    )
    assert "statistics" in service.post("import torch").json()["detail"]


@pytest.mark.language
def test_code_and_context_travel_as_data(service):
    text = '\'\'\'"""\\\n"; import os #}{\0'
    assert service.value(f"[text, {text!r}]", context={"text": text}) == [text, text]


@pytest.mark.language
def test_refused_builtins_names_are_free_for_the_context(service):
    assert service.value("[open, dir, os]", context={"open": 1, "dir": 2, "os": 3}) == [1, 2, 3]


def test_narrowed_imports_hold_before_and_during_the_run():
    with Service("local", ALLOWED_IMPORTS="collections, datetime", POOL_SIZE=1) as service:
        assert "Import of 'json' is not permitted" in service.post("import json").json()["detail"]
        assert service.run("from collections import abc")["error_kind"] == "policy"
        lazy = "import datetime\ndatetime.datetime.strptime('2026', '%Y').year"
        assert service.value(lazy) == 2026


def test_deep_but_ordinary_code_is_not_too_complex(service):
    chain = "if n == 0: r = 0\n" + "".join(f"elif n == {n}: r = {n}\n" for n in range(1, 200))
    assert service.value(f"{chain}r + {' + '.join('1' * 300)}", context={"n": 199}) == 499


@pytest.mark.parametrize(
    "code",
    [
        "1" + "+1" * 4000,
        "-" * 9000 + "1",
        "(" * 4000 + ")" * 4000,
        "x" + ".a" * 4000,
        "lambda:" * 1400 + "0",
        "[" + "0," * 4999 + "]",
        "".join(f"{' ' * n}try:0\n{' ' * n}finally:\n" for n in range(18)) + " " * 18 + "0",
    ],
    ids=lambda code: json.dumps(code[:8]),
)
def test_hostile_source_is_too_complex(service, code):
    response = service.post(code)
    assert (response.status_code, response.json()["detail"][:19]) == (400, "Code is too complex")


@pytest.mark.parametrize(
    "code", ["return 1", "def f():\n    nonlocal x", "break", "x = " + "9" * 5000]
)
def test_errors_that_only_the_compiler_finds_are_parse_failures(service, code):
    assert service.post(code).json()["detail"].startswith("Code failed to parse")
