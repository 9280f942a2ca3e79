"""Generates programs that print each step of their evaluation.

They are biased towards what the policy rewrites: private and watched attributes, class patterns,
class bodies, and the statements whose order of evaluation a transformer could get wrong.
"""

import random
import textwrap

PRELUDE = """\
import contextlib, dataclasses
def t(label, value):
    print(label, end=" ")
    return value
class Box:
    __match_args__ = ("a", "_b")
    def __init__(self, a=0, b=1):
        self.a, self._b, self.__c, self.format, self.obj = a, b, 2, 3, 4
    def bump(self, n):
        t("self", self).__c += t("n", n)
        return self.__c
    def __enter__(self): return t("enter", (self.a, self._b))
    def __exit__(self, kind, error, _trace): return t(f"exit {kind}", kind is KeyError)
class Loud(Box):
    def __getattr__(self, name): return t(f"missing {name}", 7)
    def __setattr__(self, name, value): super().__setattr__(t(f"set {name}", name), value)
@dataclasses.dataclass(order=True)
class Pair:
    a: int
    _b: int = 0
x, y, z, d, items, box, loud = 1, 2, 3, {0: 0, 1: 1}, [1, 2, 3], Box(), Loud(5, 6)
"""
NAMES = ("x", "y", "z")
ATTRIBUTES = ("a", "_b", "format", "obj", "_Box__c", "_absent")
ERRORS = ("KeyError", "ZeroDivisionError", "AttributeError", "NameError", "TypeError")


def indent(text):
    return textwrap.indent(text, " ")


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.labels = 0

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def traced(self, text):
        self.labels += 1
        return f"t({self.labels}, {text})"

    def owner(self):
        name = self.pick("box", "loud", "Pair(1)")
        return self.pick(name, lambda: self.traced(name))

    def attribute(self):
        return f"{self.owner()}.{self.pick(*ATTRIBUTES)}"

    def target(self):
        key = self.traced(self.random.randrange(3))
        return self.pick(*NAMES, self.attribute, self.attribute, f"d[{key}]", f"items[{key}]")

    def expression(self, depth=2):
        if not depth:
            return self.pick(*NAMES, lambda: self.traced(self.random.randrange(4)), self.attribute)

        def e():
            return self.expression(depth - 1)

        name = self.pick(*NAMES)
        return self.pick(
            e,
            lambda: f"({e()} {self.pick('+', '-', '//', 'and', 'or')} {e()})",
            lambda: f"({e()} < {e()} <= {e()})",
            lambda: f"({e()} if {e()} else {e()})",
            lambda: f"d[{e()}]",
            lambda: f"{self.owner()}.bump({e()})",
            lambda: f"max(*[{e()}, {e()}], **{{'key': {self.traced('abs')}}})",
            lambda: f"sum([{e()} for {name} in range(2) if {e()}])",
            lambda: f"len({{{e()}: {e()} for {name} in items}})",
            lambda: f"(lambda {name}={e()}: {e()})()",
            lambda: f"len({self.traced(repr('{0.a}{0._b}{1:>3}'))}.format({self.owner()}, {e()}))",
            lambda: f"getattr({self.owner()}, {self.pick(*ATTRIBUTES)!r}, {e()})",
            lambda: f"len({e()}.__class__.__name__ + type({e()}).__name__)",
        )

    def simple(self):
        e, target = self.expression, self.target
        return self.pick(
            lambda: f"{target()} = {target()} = {e()}",
            lambda: f"{target()} {self.pick('+=', '-=', '//=')} {e()}",
            lambda: f"{target()}, ({target()}, *rest) = {target()}, pair = {e()}, [{e()}, 0]",
            lambda: f"print({e()}, (w := {e()}), w)",
            lambda: f"note: {self.traced('int')} = {e()}",
            lambda: f"del {target()}",
            lambda: f"assert {e()}, {e()}",
            lambda: f"raise {self.pick(*ERRORS)}({e()})",
        )

    def block(self, depth):
        return indent(
            "\n".join(self.statement(depth - 1) for _ in range(self.random.randint(1, 2)))
        )

    def statement(self, depth):
        if depth <= 0:
            return self.simple()
        e, name = self.expression, self.pick(*NAMES)

        def b():
            return self.block(depth)

        subject = self.pick("box", "loud", "Pair(1, 2)", "3", "[Pair(0), 'a']", "True")
        return self.pick(
            self.simple,
            lambda: f"if {e()}:\n{b()}\nelse:\n{b()}",
            lambda: f"for {self.target()} in ({e()}, 1):\n{b()}\nelse:\n{b()}",
            lambda: f"with {self.owner()} as ({name}, {self.target()}):\n{b()}",
            lambda: (
                f"try:\n{b()}\nexcept {self.traced(self.pick(*ERRORS))} as {name}:\n{b()}\n"
                f"else:\n{b()}\nfinally:\n{b()}"
            ),
            lambda: f"try:\n{b()}\nexcept* {self.pick(*ERRORS)} as group:\n print(repr(group))",
            lambda: f"def f(n={e()}):\n global {name}\n{b()}\n return {e()}\nprint(f())",
            lambda: (
                f"def f({name}=4):\n def g():\n  nonlocal {name}\n{indent(b())}\n  yield {name}\n"
                f" return list(g()), {name}\nprint(f())"
            ),
            lambda: (
                f"@{self.traced('(lambda c: c)')}\nclass C({self.traced('Box')}):\n 'doc'\n{b()}\n"
                f" def m(self, {name}=0):\n  self.__p = {name}\n{indent(b())}\n"
                f"  return super().bump(self.__p), self._C__p\nprint(C().m(), C.__doc__)"
            ),
            lambda: (
                f"match {self.traced(subject)}:\n case Pair(1, {name}) | Box(5, {name}) if {e()}:\n"
                f"{indent(b())}\n case [Pair(_b=0), str({name})] | int({name}):\n  print({name})\n"
                f" case Box({name}, format=3):\n{indent(b())}\n case Pair(_, _, _):\n  pass"
            ),
        )


def program(seed):
    generator = Generator(seed)
    guarded = [
        f"try:\n{indent(generator.statement(2))}\nexcept Exception as error:\n"
        " print(repr(error), repr(error.__context__))"
        for _ in range(3)
    ]
    return PRELUDE + "\n".join(guarded) + "\nprint(d, items, getattr(box, 'a', None), loud._b)\n"
