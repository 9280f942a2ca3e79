"""The `command` kind: a program, in a sandbox of its own."""

import errno
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

import proctree
from homeiq_launcher.images import PROGRAMS
from tests.support.calling import audit_line, call_each, outcomes
from tests.support.owner import Owner
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN, Service, eventually
from tests.support.toolfiles import documented, write

SECRET = "host-secret-7d21be"


def tool(*argv, **fields):
    named = [word[1:-1] for word in argv if word.startswith("{")] + [fields.get("stdin")]
    properties = {name: {} for name in named if name}
    schema = {"additionalProperties": False, "properties": properties}
    return {
        "kind": "command",
        "description": "A program",
        "argv": list(argv),
        "input": schema,
        "timeout": PATIENCE,
        **fields,
    }


TOOLS = {
    "run.printf": tool("/usr/bin/printf", "%s", "{text}", audit=["text"]),
    "run.cat": tool("/bin/cat", stdin="data"),
    "run.sh": tool("/usr/bin/dash", "-c", "{script}"),
    "run.for_ever": tool("/usr/bin/sleep", "9999", timeout=1),
    "run.absent": tool("/usr/bin/no-such-program"),
    "run.asking": tool("/usr/bin/printf", "%s", "{text}", effect="write", approval=True),
    **yaml.safe_load(documented("command", "yaml"))["tools"],
}


@pytest.fixture(scope="module")
def commanding(isolation, tmp_path_factory):
    content = {"tools": TOOLS, "callers": {"reader": {"token": SECRET, "tools": ["run.cat"]}}}
    with Service(
        isolation,
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        EXECUTION_TIMEOUT=PATIENCE,
        MAX_MEMORY_MB=48,
        MAX_FILES_BYTES="1MiB",
        MAX_TOOL_RESULT_BYTES="1MiB",
        POOL_SIZE=1,
        ADMIN_TOKEN=ADMIN_TOKEN,
        SECRET=SECRET,
    ) as service:
        yield service


def shell(service, *scripts):
    return call_each(service, [("run.sh", {"script": script}) for script in scripts])[0]


def answer(stdout, exit_code=0, stderr=""):
    return {"exit_code": exit_code, "stdout": stdout, "stderr": stderr}


@pytest.mark.both
class TestOnBothBackends:
    def test_arguments_stay_text(self, commanding):
        texts = ["a b; $(id)", "'\"`x` * {text} é\n", ""]
        answers, _ = call_each(commanding, [("run.printf", {"text": text}) for text in texts])
        assert answers == list(map(answer, texts))

    def test_the_manuals_example(self, commanding):
        code = """tools["text.jq"].run(filter="map(.w) | max", text='[{"w": 40}, {"w": 60}]')"""
        assert commanding.value(code)["stdout"] == "60\n"

    def test_input_may_be_text_or_bytes_and_output_is_text_only_if_it_is_utf8(self, commanding):
        code = """
import run
binary = bytes(range(256)) * 1200
given = ["é€", "é€".encode(), binary, bytearray(b"\\xff")]
[(await run.cat(data=data))["stdout"] for data in given] == ["é€", "é€", binary, b"\\xff"]
"""
        assert commanding.value(code) is True

    def test_a_failing_program_is_an_answer(self, commanding):
        scripts = "echo out; echo err >&2; exit 3", "kill -9 $$", "sleep 9999 & echo left"
        expected = [answer("out\n", 3, "err\n"), answer("", -9), answer("left\n")]
        assert shell(commanding, *scripts) == expected

    def test_each_limit_is_named_and_ends_that_call_alone(self, commanding):
        calls = {
            "limit of 16 processes": ("run.sh", {"script": "f() { f | f; }; f"}),
            "memory limit of 48 MB": ("run.sh", {"script": "dd if=/dev/zero bs=900M >/dev/null"}),
            "MAX_TOOL_RESULT_BYTES": ("run.sh", {"script": "yes"}),
            "timeout of 1 seconds": ("run.for_ever", {}),
            "/usr/bin/no-such-program is not in": ("run.absent", {}),
        }
        (*errors, last), ends = call_each(commanding, [*calls.values(), ("run.cat", {"data": "x"})])
        assert [
            cause for cause, error in zip(calls, errors, strict=True) if cause not in error
        ] == []
        assert (last, ends) == (answer("x"), ["error"] * len(calls) + ["ok"])
        pid = commanding.process.pid
        eventually(lambda: not any(proctree.named(pid, name) for name in ("dash", "sleep", "yes")))
        assert commanding.http.get("/health").json()["status"] == "healthy"

    def test_a_program_finds_no_host_file_secret_or_trace_of_another(self, commanding):
        hidden = f"{__file__} {commanding.folder} /etc/passwd /etc/hostname /run /sys"
        looking, again = shell(
            commanding,
            f"touch mark; id -u; env; ls -d {hidden}; cat /proc/1/environ; touch /usr/new /new",
            "ls -A",
        )
        uid, *environment = looking["stdout"].splitlines()
        assert int(uid) != 0
        assert {line.partition("=")[0] for line in environment} == {
            *"PATH HOME LANG TZ PWD".split()
        }
        assert len(looking["stderr"].splitlines()) == len(hidden.split()) + 3
        assert not any(secret in json.dumps(looking) for secret in (SECRET, TOKEN, "redacted"))
        assert again == answer("")

    def test_a_program_can_make_no_socket_namespace_or_shared_memory(self, commanding):
        python = "$(ls /usr/bin/python3 /usr/bin/python3.13 2>/dev/null | head -1)"
        probe = (
            "import ctypes; c = ctypes.CDLL(None, use_errno=True); "
            "print([f(*a) and ctypes.get_errno() for f, *a in [(c.socket, 1, 1, 0), "
            "(c.unshare, 2**28), (c.memfd_create, b'x', 0), (c.ptrace, 0, 0, 0, 0)]])"
        )
        (seen,) = shell(commanding, f'{python} -ISc "{probe}"')
        assert seen == answer(f"{[errno.ENOSYS] * 4}\n")

    def test_runs_that_hold_every_slot_all_finish(self, commanding):
        code = """
import asyncio, run
[one["stdout"] for one in await asyncio.gather(*(run.printf(text=n) for n in (mine, 7)))]
"""
        with ThreadPoolExecutor(3) as callers:
            values = callers.map(lambda n: commanding.value(code, context={"mine": n}), range(3))
            assert list(values) == [[str(n), "7"] for n in range(3)]


@pytest.mark.parametrize("text", ["-v", "--", -1, "a\0b", ["a"], None])
def test_an_option_or_what_is_not_text_is_refused_before_anyone_is_asked(commanding, text):
    calls = [(name, {"text": text}) for name in ("run.printf", "run.asking")]
    errors, ends = call_each(commanding, calls, tools=["run.printf", "run.asking"])
    assert ends == ["refused", "refused"]
    assert all("bad argument text" in error for error in errors)


def test_grants_and_the_audit_log_apply(commanding):
    calls = [("run.printf", {"text": "a"}), ("run.cat", {})]
    assert call_each(commanding, calls, token=SECRET)[1] == ["refused", "ok"]
    reply = commanding.run("tools['run.printf'].run(text='kept')")
    (call,) = audit_line(commanding, reply["request_id"])["tool_calls"]
    assert (call["name"], call["arguments"]) == ("run.printf", {"text": "kept"})


def test_approval_applies(commanding):
    owner, code = Owner(commanding), "tools['run.asking'].run(text='yes')"
    with owner.asked_by(code, tools=["run.asking"]) as (reply, question):
        assert question["arguments"] == {"text": "yes"}
        owner.decide(question)
    assert (reply.result()["return_value"], outcomes(reply.result())) == (answer("yes"), ["ok"])


def test_the_code_itself_sees_none_of_the_hosts_programs(commanding):
    assert commanding.value("import pathlib\npathlib.Path('/usr/bin/printf').exists()") is False


def test_the_program_dies_with_the_run_that_called_it(commanding):
    reply = commanding.run("tools['run.sh'].run(script='sleep 9999')", timeout=1)
    assert (reply["error_kind"], outcomes(reply)) == ("timeout", ["cancelled"])
    eventually(lambda: not proctree.named(commanding.process.pid, "sleep"))


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ("/usr/bin/sort -r", "`argv` is a list"),
        ("[sort]", "the program's full path"),
        ('["/usr/bin/{name}"]', "the program's full path"),
        ('[/usr/bin/sort, "--key={name}"]', "one whole argument"),
        ("[/usr/bin/sort, {name}]", "put quotes round a placeholder"),
        ('[/usr/bin/sort, "{nmae}"]', "`argv` names 'nmae'"),
    ],
)
def test_a_slip_in_argv_is_named_with_its_line(command, tmp_path, argv, cause):
    text = f"""tools:
  text.sort:
    kind: command
    description: Sorts
    argv: {argv}
    input: {{additionalProperties: false, properties: {{name: {{}}}}}}
"""
    status, _, errors = command("tools", "check", write(tmp_path / "tools.yaml", text))
    assert (status, cause in errors, " line " in errors) == (3, True, True), errors


def test_check_says_when_a_program_is_not_in_the_image(command, tmp_path):
    def check(*programs, **settings):
        tools = {f"run.p{n}": tool(program) for n, program in enumerate(programs)}
        file = write(tmp_path / "tools.yaml", {"tools": tools})
        status, _, errors = command("tools", "check", file, **settings)
        return status, [program for program in programs if program in errors]

    own = write(tmp_path / "script", "#!/bin/sh")
    own.chmod(0o755)
    assert check("/usr/bin/sort", "/usr/bin/none", str(own)) == (1, ["/usr/bin/none", str(own)])
    images = {"ISOLATION": "firecracker", "IMAGES_DIR": tmp_path}
    assert check("/usr/bin/jq", **images) == (0, ["/usr/bin/jq"]), "a warning: it cannot tell"
    (tmp_path / PROGRAMS).write_text("/usr/bin/jq\n")
    assert check("/bin/jq", "/usr/bin/sort", **images) == (1, ["/usr/bin/sort"])
