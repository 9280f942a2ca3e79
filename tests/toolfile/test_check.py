"""`homeiq-executor tools check`, which reads a file exactly as the service does."""

import os
import re

import pytest
from typer.testing import CliRunner

from homeiq_executor.commands.tools import app
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings
from tests.support.toolfiles import example, write

KEY = "k3y-of-the-data-api"
TOKEN = "Hq2vX9mLp4Zt8Rw6Nb3k"
CLOSED = {"additionalProperties": False}
HTTP = {"kind": "http", "description": "d", "effect": "read", "url": "https://api.test/a"}
SQL = {"kind": "sql", "description": "d", "dsn": "host=db.test", "query": "SELECT 1"}
PYTHON = {"kind": "python", "description": "d", "code": "1"}


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [*Settings.model_fields, "sudo_uid"]:
        monkeypatch.delenv(name.upper(), raising=False)

    def run(content, *options, **variables):
        arguments = [str(write(tmp_path / "tools.yaml", content))] if content is not None else []
        variables = {"DATA_API_KEY": KEY, "TOKEN": TOKEN, **variables}
        command = ["check", *arguments, *options]
        return CliRunner().invoke(app, command, env=variables, catch_exceptions=False)

    return run


@pytest.fixture
def refusal(check):
    def run(content, **variables):
        with pytest.raises(SetupError) as raised:
            check(content, **variables)
        return str(raised.value)

    return run


def one(tool, **changes):
    return {"tools": {"a.b": tool | changes}}


def rows(result):
    return [re.split(r"\s{2,}", line.strip()) for line in result.stdout.splitlines()]


def test_the_example_is_usable_and_draws_no_warning(check):
    result = check(example(), "--strict")
    assert (result.exit_code, result.stderr) == (0, "")
    assert ["operator", "data.search_events", "http", "read", "/execute, /mcp"] in rows(result)
    assert KEY not in result.output


def test_the_file_defaults_to_tools_file(check, refusal, tmp_path):
    path = write(tmp_path / "other.yaml", example())
    assert "Tools: 3." in check(None, TOOLS_FILE=str(path)).stdout
    assert "set TOOLS_FILE" in refusal(None)
    assert "Cannot read gone.yaml" in refusal(None, TOOLS_FILE="gone.yaml")


def test_it_shows_who_may_call_what(check):
    content = {
        "tools": {"a.look": HTTP, "a.open": HTTP | {"effect": "write"}, "b.look": HTTP},
        "callers": {
            "wide": {"token": "${TOKEN}1", "tools": ["a.*"]},
            "exact": {"token": "${TOKEN}2", "tools": ["a.open"]},
            "idle": {"token": "${TOKEN}3", "tools": []},
        },
    }
    assert rows(check(content))[1:8] == [
        ["operator", "a.look", "http", "read", "/execute, /mcp"],
        ["operator", "a.open", "http", "write", "/execute if listed"],
        ["operator", "b.look", "http", "read", "/execute, /mcp"],
        ["wide", "a.look", "http", "read", "/execute, /mcp"],
        ["wide", "a.open", "http", "write", "/execute if listed"],
        ["exact", "a.open", "http", "write", "/execute if listed, /mcp"],
        ["idle", "(none)"],
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("version: 1\n", ""),
        lambda text: "---\n" + text.replace("POST", "post") + "callers:\n",
    ],
)
def test_other_ways_to_save_the_file_read_the_same(check, saved):
    assert check(saved(example())).output == check(example()).output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "must be a mapping"),
        ("tools: [a]", "line 1: tools: it must be a mapping"),
        ("tools:\n\ta: 1", "line 2: not YAML"),
        ("tools: {}\n---\ntools: {}", "line 2: not YAML"),
        ("tools:\xa0&a\n  a.b: {}", "no-break spaces"),
        ("tools: &a {a.b: *a}", "an alias holds itself"),
        ("tools:\n  a.b: {}\n  a.b: {}", "line 3: the key 'a.b' is already on line 2"),
        ("callers:\n  x: {token: !secret x}", "line 2: the tag !secret is not read"),
        ("x-a: !!python/object/apply:int []", "is not read"),
        ("version: 2\nfuture: 1", "this release reads format 1"),
        ("tools:\n  a.b:\n    kind: http\n    privat: true", "line 4: tools/a.b/privat: there is"),
        (one(HTTP, header={}), "is it `headers`?"),
        (one(HTTP, effect="maybe"), "tools/a.b/effect: Input should be 'read' or 'write'"),
        (one(HTTP, headers={"X-Key": "${UNSET}"}), "${UNSET} is not set"),
        (one(HTTP, headers={"X-Key": "${A:-b}"}), "write a variable as ${NAME}"),
        (one(HTTP, headers={"X-Key": "a\r\nHost: b"}), "one line of ASCII"),
        (one(HTTP, headers={"Content-Length": "1"}), "cannot be set"),
        (one(HTTP, url="https://api.test/{id}"), "must be listed in input.required"),
        (one(HTTP, url="https://user:word@api.test/"), "Authorization header"),
        (one(HTTP, input={"type": "array"}), "the type must be 'object'"),
        (one(HTTP, input={"required": "id"}), "not a JSON Schema at $.required"),
        (one(HTTP, input={"properties": {"a": {"maxlength": 3}}}), "'maxlength' is not a keyword"),
        (one(HTTP, input={"patternProperties": {"a": {}}}), "patternProperties is not supported"),
        (one(HTTP, input={"properties": {"a": {"pattern": "(?=a)"}}}), "look-around"),
        (one(HTTP, audit=["door"]), "`audit` names 'door', which input.properties lacks"),
        (one(HTTP, body="door"), "`body` names 'door'"),
        (one(HTTP, output={"type": "list"}), "tools/a.b/output: not a JSON Schema"),
        (one(HTTP, output={"$ref": "#/$defs/absent"}), "a $ref must be"),
        (one(SQL, dsn="not a dsn"), "postgresql://user:password@host/database"),
        (one(SQL, query="SELECT %(a)s"), "which input.properties lacks"),
        (one(PYTHON, code="import os"), "tools/a.b/code: Import of 'os' is not permitted"),
        ({"tools": {"plain": HTTP}}, "Python names joined by dots"),
        ({"tools": {"a.import": HTTP}}, "cannot write 'import'"),
        ({"callers": {"operator": {"token": TOKEN, "tools": []}}}, "EXECUTOR_API_TOKEN"),
        ({"callers": {"x": {"token": TOKEN, "tools": ["a.b, a.c"]}}}, "one tool's name"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(refusal, content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (one(HTTP, kind="shell"), "`kind` must be http, mcp, sql, python or command"),
        (one(HTTP, url="https://{host}/a", input={"required": ["host"]}), "origin"),
        (one(HTTP, url="https://api.test{rest}", input={"required": ["rest"]}), "origin"),
        (one(HTTP, url="{url}", input={"required": ["url"]}), "http://host:port/path"),
        (one(HTTP, url="file:///a"), "http://host:port/path"),
        (one(HTTP, url="http://127.0.0.1/a"), "needs `private: true`"),
        (one(HTTP, url="http://169.254.7.7/a", private=True), "link-local"),
        (one(SQL, effect="write"), "Input should be 'read'"),
        (one(SQL, query="SELECT * FROM %s"), "write an argument as %(name)s"),
        (one(SQL, query="SELECT '%(a)s'", input={"properties": {"a": {}}}), "without quotes"),
    ],
)
def test_no_tool_can_run_a_shell_choose_its_origin_or_paste_sql(refusal, content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize("target", ["https://schemas.test/a.json", "a.json", "#/$defs/absent"])
def test_a_reference_cannot_leave_the_schema(refusal, target):
    assert "a $ref must be" in refusal(one(HTTP, input={"properties": {"a": {"$ref": target}}}))


@pytest.mark.parametrize("namespace", ["json", "time", "collections", "tools"])
def test_a_namespace_cannot_shadow_an_import(refusal, namespace):
    assert f"would shadow '{namespace}'" in refusal({"tools": {f"{namespace}.get": HTTP}})


def test_tokens_must_be_distinct_and_fit_for_the_address(check, refusal):
    holder = {"token": "${TOKEN}", "tools": []}
    twice = refusal({"callers": {"x": holder, "y": dict(holder)}})
    assert "callers/y/token: it is the same as that of x" in twice
    assert TOKEN not in twice
    content = {"callers": {"x": holder}}
    assert "same as that of EXECUTOR_API_TOKEN" in refusal(content, EXECUTOR_API_TOKEN=TOKEN)
    assert "short or well known" in refusal(content, TOKEN="short", SERVICE_HOST="0.0.0.0")
    assert check(content, TOKEN="short").exit_code == 0


@pytest.mark.parametrize(("file", "folder"), [(0o664, 0o700), (0o646, 0o700), (0o644, 0o777)])
def test_a_file_that_others_may_write_is_refused(refusal, tmp_path, file, folder):
    write(tmp_path / "open.yaml", example()).chmod(file)
    tmp_path.chmod(folder)
    assert re.match(r"Others may .* Run: chmod", refusal(None, TOOLS_FILE="open.yaml"))


def test_a_file_of_another_user_is_refused(refusal, tmp_path, monkeypatch):
    path = write(tmp_path / "theirs.yaml", example())
    if os.geteuid() == 0:
        os.chown(path, 54321, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert "Another user owns" in refusal(None, TOOLS_FILE=str(path))


def test_secrets_come_from_the_environment_and_then_from_dotenv(check, refusal, tmp_path):
    (tmp_path / ".env").write_text("ORIGIN='https://api.test'\n", encoding="utf-16")
    content = one(HTTP, url="${ORIGIN}/a")
    assert check(content).exit_code == 0
    problem = refusal(content, ORIGIN=f"ftp://{KEY}")
    assert "tools/a.b/url" in problem
    assert KEY not in problem


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (one(HTTP, url="http://api.test/a"), "plain text"),
        (one(HTTP, method="DELETE"), "DELETE usually changes something"),
        (one(HTTP, input={"properties": {}}), "additionalProperties: false"),
        (one(HTTP, effect="write", input={"properties": {"id": {}}, **CLOSED}), "`id` takes any"),
        (one(HTTP, headers={"Authorization": "Bearer spelt-out"}), "written in the file"),
        (one(HTTP, headers={"X-Api-Key": "${SHORT}"}), "cannot be redacted"),
        (one(SQL, dsn="postgresql://postgres@db.test/a"), "superuser"),
        (one(SQL, dsn="postgresql://a:spelt-out@db.test/a"), "written in the file"),
        ({"callers": {"x": {"token": "spelt-out", "tools": []}}}, "x: the token is written"),
        ({"callers": {"x": {"token": "${TOKEN}", "tools": ["a.c"]}}}, "matches no tool"),
        (
            one(HTTP, effect="write") | {"callers": {"x": {"token": "${TOKEN}", "tools": ["*"]}}},
            "takes in the write tool a.b",
        ),
    ],
)
def test_a_risky_definition_draws_a_warning(check, content, warning):
    result = check(content, SHORT="1234")
    assert result.exit_code == 0
    [line] = result.stderr.splitlines()
    assert warning in line
    assert "spelt-out" not in result.output
    assert check(content, "--strict", SHORT="1234").exit_code == 1
