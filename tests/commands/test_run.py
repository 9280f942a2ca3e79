"""homeiq-executor run, and a `serve` that must not start."""

import json
import os
import subprocess

import pytest

from tests.support.service import COMMAND, PATIENCE, TOKEN, environment
from tests.support.stub import HANG_UP, answering


def test_files_as_windows_saves_them_run_in_a_sandbox_of_their_own(command, tmp_path):
    (tmp_path / "code.py").write_text("print(room, end='')\r\nwatts * 2\r\n", "utf-8-sig")
    (tmp_path / "context.json").write_text('{"room": "Küche",\r\n"watts": 21}', "utf-16")
    settings = {"EXECUTOR_API_TOKEN": "", "PYTHONIOENCODING": "ascii"}
    done = command("run", "code.py", "--context", "context.json", **settings)
    assert done == (0, "Küche\n42\n", "")


def test_failing_code_from_stdin_exits_1_with_its_output_and_traceback(command, tmp_path):
    (tmp_path / ".env").write_text("MAX_OUTPUT_BYTES=4\r\n", "utf-16")
    status, output, errors = command("run", stdin="print('so far')\n1 / 0".encode("utf-16"))
    assert (status, output) == (1, "so f")
    assert errors.startswith("[stdout was cut at MAX_OUTPUT_BYTES]\n")
    assert "line 2" in errors
    assert errors.count("ZeroDivisionError: division by zero") == 1


def test_json_gives_the_whole_reply_of_a_service(command, service):
    status, output, _ = command("run", "--url", service.url, "--json", "-", stdin=b"10 ** 30")
    reply = json.loads(output)
    assert (status, reply["success"], reply["return_value"]) == (0, True, 10**30)
    assert reply["request_id"] in service.http.get("/status").text


def test_a_limit_exits_1_and_is_named(command, service):
    done = command("run", "--url", service.url, "--timeout", "0.1", "-c", "while True: pass")
    assert done == (1, "", "Execution timeout: the code ran for over 0.1 seconds\n")


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("file", b"import os", "Import of 'os' is not permitted (line 1)"),
        ("file", b"\nprint('K\xfcche')", "file is not valid UTF-8 (line 2)"),
        ("missing.py", b"", "Cannot read missing.py: No such file"),
        ("file -c 1", b"", "not both"),
        ("-c 1 --timeout 0", b"", "timeout: Input should be greater than 0"),
        ("-c 1 --context file", b"{\n'a': 1}", "file: JSON decode error: Expecting property name"),
        ("-c 1 --context file", b"[1]", "file must hold a JSON object"),
        ("-c 1 --context file", b"[" * 5000, "file: Context nesting is over 32 levels"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_bad_input_exits_2_with_the_cause(command, tmp_path, arguments, content, message):
    (tmp_path / "file").write_bytes(content)
    status, output, errors = command("run", *arguments.split())
    assert (status, output) == (2, "")
    assert message in errors


def test_a_refusal_by_a_service_exits_2_and_can_be_json(command, service):
    status, output, _ = command("run", "--url", service.url, "--json", "-c", "")
    assert status == 2
    assert json.loads(output)["detail"].startswith("Code payload is empty")


@pytest.mark.parametrize(
    ("token", "message"), [("wrong", "Invalid or missing"), ("", "Set EXECUTOR_API_TOKEN")]
)
def test_a_bad_token_exits_3(command, service, token, message):
    status, _, errors = command("run", "--url", service.url, "-c", "1", EXECUTOR_API_TOKEN=token)
    assert status == 3
    assert message in errors


def test_a_url_without_a_scheme_exits_3(command):
    status, _, errors = command("run", "--url", "localhost:8030", "-c", "1")
    assert status == 3
    assert "'localhost:8030' is not a URL such as http://127.0.0.1:8030" in errors


def test_a_service_that_is_lost_exits_4_after_one_try(command):
    with answering(HANG_UP) as (url, received):
        status, _, errors = command("run", "--url", url, "-c", "1", "--tool", "a.*", "--tool", "b")
    assert (status, errors.startswith(f"No reply from {url}")) == (4, True)
    assert [json.loads(body)["tools"] for body in received] == [["a.*", "b"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"EXECUTOR_API_TOKEN": ""}, "EXECUTOR_API_TOKEN is not set"),
        ({"ALLOWED_ORIGINS": "*"}, "Bad setting. ALLOWED_ORIGINS: '*' is refused"),
    ],
)
def test_serve_exits_3_with_one_line_on_a_bad_setting(command, settings, message):
    status, _, errors = command("serve", SERVICE_PORT=0, **settings)
    assert (status, errors.count("\n")) == (3, 1)
    assert errors.startswith(f"homeiq-executor: {message}")


def test_files_go_in_and_come_out_inside_the_folder_alone(command, tmp_path):
    (tmp_path / "Zähler.csv").write_bytes(b"\xe4;1")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/linked").symlink_to("../elsewhere")
    (tmp_path / "out/copy").symlink_to("../elsewhere/copy")
    code = """
from pathlib import Path
for name in ("copy", "new/copy", "linked/copy"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(Path("Zähler.csv").read_bytes())
"""
    status, _, errors = command("run", "-c", code, "--file", "Zähler.csv", "--out", "out")
    assert [(tmp_path / "out" / name).read_bytes() for name in ("copy", "new/copy")] == [
        b"\xe4;1"
    ] * 2
    assert list((tmp_path / "elsewhere").iterdir()) == []
    assert (status, "[linked/copy was not saved: " in errors) == (1, True)


def test_files_are_named_when_there_is_no_folder_for_them(command, service):
    done = command("run", "--url", service.url, "-c", "open('a.txt', 'w').close()")
    assert done == (0, "", "[a.txt was not saved: pass --out FOLDER]\n")


def test_a_service_cannot_write_outside_the_folder(command, service, tmp_path):
    reply = service.run("open('a', 'w').close()")
    reply["files"][0]["name"] = "../a"
    with answering((200, {}, json.dumps({"type": "reply", **reply}).encode())) as (url, _):
        status, _, errors = command("run", "--url", url, "-c", "1", "--out", "out")
    assert (status, (tmp_path / "a").exists(), "was not saved" in errors) == (1, False, True)


def test_code_that_only_a_compiler_refuses_exits_2(command):
    status, _, errors = command("run", "-c", "return 1", "--out", "out")
    assert (status, "assign the result to `_`" in errors) == (2, True)


@pytest.mark.parametrize("options", ["", "--url {}", "--json --url {}"])
def test_a_reader_that_has_gone_loses_no_file(service, tmp_path, options):
    reading, writing = os.pipe()
    os.close(reading)  # As after `2>&1 | head -1`
    code = "print('x', flush=True)\nopen('a.txt', 'w').write('kept')"
    done = subprocess.run(
        [*COMMAND, "run", "-c", code, "--out", "out", *options.format(service.url).split()],
        cwd=tmp_path,
        env=environment("local", EXECUTOR_API_TOKEN=TOKEN),
        stdout=writing,
        stderr=writing,
        timeout=PATIENCE,
        check=False,
    )
    os.close(writing)
    assert (done.returncode, (tmp_path / "out/a.txt").read_text()) == (0, "kept")
