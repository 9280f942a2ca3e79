"""Calls as models write them."""

import pytest

from tests.support.calling import outcomes

WRITE = ["house.change", "house.do"]


def run(service, code):
    return service.run("import asyncio, house\n" + code, tools=WRITE)


def test_required_arguments_may_come_by_position(tooled, house):
    code = 'await house.do("echo", "first", n=1)\ntools["house.do"].run("echo", tag="second")'
    assert run(tooled, code)["success"]
    assert [seen.target for seen in house.seen[-2:]] == ["/do/echo/first?n=1", "/do/echo/second"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ('await house.do("echo", "a", 3)', "required arguments by position (action, tag)"),
        ('await house.do("echo", action="echo")', "multiple values for argument 'action'"),
        ('await house.audited("echo", "a")', "must list its exact name"),
    ],
)
def test_a_slip_with_positions_is_named_and_sends_nothing(tooled, house, code, cause):
    before = len(house.seen)
    assert cause in run(tooled, code)["error"]
    assert len(house.seen) == before


def test_a_forgotten_import_of_a_tools_module_is_named(tooled):
    reply = tooled.run("await house.change('echo', 'x')", tools=["*"])
    assert reply["error"] == "NameError: name 'house' is not defined. Add `import house`."


CALL = 'house.change("echo", "forgotten")'


@pytest.mark.parametrize(
    ("code", "line"),
    [
        (f"{CALL}\nprint('done')", 2),
        (f"\nanswer = {CALL}\n_ = 'done'", 3),
        (CALL, 2),
        (f"_ = [{CALL}]", 2),
        (f"{CALL}['state']", 2),
        (f"{CALL}.get('state')", 2),
        (f"try:\n    len({CALL})\nexcept TypeError:\n    pass", 3),
        (f"async def main():\n    {CALL}\nawait main()", 3),
        (f"async def main():\n    await {CALL}\nmain()\nprint('done')", 4),
        (f"{CALL}\nexit()", 2),
    ],
)
def test_a_call_that_was_never_awaited_fails_the_run(tooled, house, code, line):
    reply = run(tooled, code)
    assert (reply["success"], reply["error_kind"]) == (False, "exception")
    assert f"on line {line} was never awaited" in reply["error"]
    assert f'File "<code>", line {line}' in reply["traceback"]
    assert not house.asked("forgotten")


@pytest.mark.parametrize("start", ["asyncio.create_task", "asyncio.gather"])
def test_a_write_that_was_left_running_fails_the_run(tooled, start):
    reply = run(tooled, f'await asyncio.sleep(0)\n{start}(house.change("hold", "left"))\n_ = 1')
    assert "line 3 was never awaited, so it was cut off" in reply["error"]
    assert outcomes(reply) == ["cancelled"]


@pytest.mark.parametrize(
    "code",
    [
        f"{CALL}.close()",
        f"asyncio.create_task({CALL}).cancel()\nawait asyncio.sleep(0)",
        'asyncio.create_task(house.do("hold", "a-read"))\nawait asyncio.sleep(0)',
        'task = asyncio.create_task(house.change("hold", "given-up"))\n'
        "await asyncio.sleep(0)\ntask.cancel()",
    ],
)
def test_a_call_may_be_given_up_on_purpose(tooled, code):
    assert run(tooled, code)["error"] is None


def test_another_exception_is_not_hidden_by_the_calls_that_it_cut_short(tooled):
    assert run(tooled, f"later = {CALL}\n1 / 0")["error"].startswith("ZeroDivisionError")


RUN = 'tools["house.change"].run("echo", "once", é="é")'


@pytest.mark.parametrize(
    "code",
    [
        f"await {RUN}",
        'await (\n    tools["house.change"]\n    .run(*["echo", "once"], **{"é": "é"})\n)',
        f"async def main():\n    return await {RUN}\nasyncio.run(main())",
        f"(await asyncio.gather({RUN}))[0]",
        f"from asyncio import gather\n(await gather(*({RUN} for n in [1])))[0]",
        f"calls = [{RUN} for n in [1]]\n(await asyncio.gather(*calls))[0]",
        f"calls = []\ncalls.append({RUN})\n(await asyncio.gather(*calls))[0]",
        f"await asyncio.wait_for({RUN}, 300)",
        f"call = {RUN}\nawait call",
        f"def switch():\n    return {RUN}\nawait switch()",
        # In these, nothing awaits `run` itself.
        f"async def main():\n    return {RUN}\nawait main()",
        f"await asyncio.sleep(0, {RUN})",
        f"a = {RUN}\nkept = dict(a)\na = asyncio.sleep(0)\nawait a\nkept",
    ],
)
def test_run_works_whether_or_not_it_is_awaited(tooled, code):
    reply = run(tooled, code)
    assert (reply["error"], outcomes(reply)) == (None, ["ok"])
    assert reply["return_value"]["json"] == {"é": "é"}


def test_an_await_that_cannot_be_foreseen_says_that_the_call_was_made(tooled):
    reply = run(tooled, f"answers = {{1: {RUN}}}\nawait answers[1]")
    assert "house.change has been called already" in reply["error"]
