"""A large answer may skip the host's parser, and must then come out just as a parsed one does."""

import json
import random

import pytest

from homeiq_executor.system.offload import SMALL_BYTES
from homeiq_executor.tools import answers
from homeiq_executor.tools.redaction import Redactor

REDACTOR = Redactor(["Vb7Kq2/Xn9Lw4", "48151623", "Schlüssel-7"])
PADDING = b" " * SMALL_BYTES
PIECES = r"""
1 -0.5 1e5 1E+999 -1e0400 01 1. .5 - 1e NaN Infinity true nul null "" "a" "é" "\ud800" "\n" "a
"Vb7Kq2/Xn9Lw4" "Vb7Kq2\/Xn9Lw4" "\u0056b7Kq2/Xn9Lw4" 48151623 "Schlüssel-7" {"48151623":1} {} []
{"a":1,"a":2} {"a"} {1:2} {"a":1,} [1,] [[2]] ] , 'a'
""".split()
PIECES += ['"\t"', '"\0"', "9" * 400 + ".0", "9" * 5000]


def sent(value):
    return json.loads(answers.encode(value, REDACTOR, 2**23))


@pytest.mark.parametrize("seed", range(3))
def test_a_body_that_is_passed_on_gives_what_its_parsed_form_gives(seed):
    draw, passed = random.Random(seed), 0
    for piece in PIECES:
        items = draw.sample([piece, "2", '{"w":1.5}'], 3)
        body = f"[{','.join(items)}]".encode() + PADDING
        if as_it_is := answers.verbatim(body):
            assert sent(as_it_is) == sent(answers.parse(body.decode())), piece
            passed += 1
    assert 10 < passed < len(PIECES) / 2
