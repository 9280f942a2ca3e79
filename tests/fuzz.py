"""Fuzzes one of our parsers with atheris: `python -m tests.fuzz frames -max_total_time=600`.

It needs `pip install atheris`. Any exception but the parser's own refusal is a finding.
"""

import contextlib
import json
import posixpath
import sys
import warnings

import atheris

with atheris.instrument_imports(include=["executor_guest", "executor_protocol"]):
    from executor_guest.policy import imports, validator
    from executor_guest.policy.program import compile_program
    from executor_protocol import filenames, frames, messages

with atheris.instrument_imports(include=["homeiq_launcher"]):
    from homeiq_launcher import orders


def fuzz_frames(data):
    decoder = frames.Decoder(10_000)
    # Once as a stream, and once as the inside of a frame, which a fuzzer reaches sooner
    decoder.feed(len(data).to_bytes(4, "big") + data + data)
    with contextlib.suppress(frames.ProtocolError):
        while (frame := decoder.next_frame()) is not None:
            message = frames.parse_from_guest(frame)
            assert frames.parse_from_guest(frames.encode(message)[4:]) == message
            if isinstance(message, messages.Done | messages.Call):
                value = frames.load_strictly(message[-1])
                assert json.dumps(value, allow_nan=False, ensure_ascii=False).encode()


def fuzz_orders(data):
    for started_by in (None, *orders.TEMPLATES, *orders.CLONES):
        with contextlib.suppress(orders.OrderError):
            assert orders.parse(data, started_by).value == data


def fuzz_validator(data):
    code = data.decode(errors="surrogateescape")
    try:
        checked = validator.validate(code, max_bytes=10_000, max_nodes=5_000, imports=imports.ALL)
        compile_program(checked.source, imports.Imports(imports.ALL))
    except validator.CodeRejected as rejection:
        detail = rejection.detail
    else:
        return
    assert detail.encode().startswith((b"Code ", b"Use of ", b"Attribute ", b"Import ", b"Relat"))


def fuzz_filenames(data):
    path = data.decode(errors="surrogateescape")
    assert b"\n" not in filenames.printable(path).encode()
    if filenames.path_problem(path) is None:
        assert posixpath.normpath(posixpath.join("/folder", path)) == f"/folder/{path}"
        assert b"\0" not in path.encode()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, globals()[f"fuzz_{sys.argv.pop(1)}"])
    atheris.Fuzz()
