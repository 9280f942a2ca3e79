"""`kind: sql`, on a PostgreSQL cluster of these tests' own."""

import contextlib
import os
import pwd
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.calling import call_each, hanging_up
from tests.support.catalogue import tools_in
from tests.support.service import PATIENCE, Service, eventually
from tests.support.toolfiles import check_connect, documented, write

pytestmark = pytest.mark.services

PASSWORD = "db-s3cr3t-Xk4"
TABLES = """
CREATE TABLE readings (meter text, taken timestamp, kwh numeric);
INSERT INTO readings VALUES ('house', '2026-01-04 09:00', 9), ('house', '2026-01-05 09:00', 1.5),
    ('house', '2026-01-05 21:00', 2), ('garage', '2026-01-05 09:00', 7);
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM readings RETURNING 1';
"""
SLEEPERS = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


def _unprivileged():
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    user = pwd.getpwnam("postgres")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


@pytest.fixture(scope="module")
def database():
    """The owner's connection. The manual's own statements make the role that only reads."""
    import psycopg

    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        who = {"cwd": folder, **_unprivileged()}
        os.chown(folder, who.get("user", -1), -1)
        os.chmod(folder, 0o711)  # The service reaches the socket after it has given up root.
        options = "-D data -U owner -E UTF8 --locale=C -N --auth-local=trust --auth-host=md5"
        subprocess.run([programs / "initdb", *options.split()], check=True, **who)
        # Bound with SO_REUSEADDR and not listening, the port is kept for PostgreSQL alone.
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        options = f"-D data -F -h 127.0.0.1 -p {port} -k {folder}"
        server = stack.enter_context(
            subprocess.Popen([programs / "postgres", *options.split()], **who)
        )
        stack.callback(server.send_signal, signal.SIGINT)

        def connect(name):
            assert server.poll() is None
            with contextlib.suppress(psycopg.OperationalError):
                dsn = f"host={folder} port={port} user=owner dbname={name}"
                return stack.enter_context(psycopg.connect(dsn, autocommit=True))

        eventually(lambda: connect("postgres"), "PostgreSQL").execute("CREATE DATABASE homeiq")
        owner = connect("homeiq")
        owner.execute(TABLES + documented("sql", "sql").replace("choose-one", PASSWORD))
        yield owner


@pytest.fixture(scope="module")
def service(database, tmp_path_factory, closed_socket):
    port = database.info.port

    def sql(query, **fields):
        # The owner may write, so that only the tool's own guards stand in the way.
        dsn = f"host={database.info.host} port={port} user=owner dbname=homeiq"
        schema = {"properties": {"a": {}, "b": {}}}
        tool = {"kind": "sql", "description": "d", "dsn": dsn, "query": query, "input": schema}
        return tool | {"timeout": PATIENCE} | fields

    tools = {
        **tools_in(documented("sql", "yaml"), {":5432": f":{port}"}),
        "db.values": sql(
            "SELECT %(a)s::jsonb AS a, 2 = ANY(%(b)s::int[]) AS b, '5%%' AS c -- note"
        ),
        "db.number": sql("SELECT %(a)s::int AS a;\n"),
        "db.wipe": sql("SELECT wipe()"),
        "db.delete": sql("WITH gone AS (DELETE FROM readings RETURNING 1) SELECT * FROM gone"),
        "db.stacked": sql("SELECT 1) a) b; COMMIT; SELECT * FROM (SELECT * FROM (SELECT wipe()"),
        "db.rows": sql("SELECT generate_series(1, %(a)s::bigint) AS n", max_rows=3),
        "db.wide": sql("SELECT repeat('x', %(a)s) FROM generate_series(1, %(b)s::int)"),
        "db.twins": sql("SELECT 1 AS a, 2 AS a"),
        "db.sleep": sql("SELECT pg_sleep(3600)", timeout=3600),
        "db.hasty": sql("SELECT pg_sleep(3600)", timeout=0.2),
        "db.limit": sql("SELECT current_setting('statement_timeout') AS a", timeout=120),
        "db.leak": sql(f"SELECT '{PASSWORD}' AS a"),
        "db.down": sql("SELECT 1", dsn=f"host=127.0.0.1 port={closed_socket.getsockname()[1]}"),
        "db.stranger": sql("SELECT 1", dsn=f"postgresql://executor:wrong@127.0.0.1:{port}/homeiq"),
    }
    with Service(
        "local",
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", {"tools": tools}),
        ENABLE_MCP_NETWORK_TOOLS=True,
        MAX_TOOL_RESULT_BYTES=10_000,
        EXECUTION_TIMEOUT=3600,
        LOG_LEVEL="DEBUG",
        DB_PASSWORD=PASSWORD,
    ) as running:
        yield running


def count(database, query):
    return database.execute(query).fetchone()[0]


def test_the_manuals_example(service):
    assert service.value('tools["energy.by_day"].run(meter="house", since="2026-01-05")') == [
        {"day": "2026-01-05", "kwh": 3.5}
    ]
    [rows], _ = call_each(service, [("energy.by_day", {"meter": "house"})])
    assert [row["day"] for row in rows] == ["2026-01-04", "2026-01-05"]


def test_arguments_are_bound_and_never_pasted(service):
    meters = ["' OR '1'='1", "house'; DELETE FROM readings; --", "%(since)s"]
    assert call_each(service, [("energy.by_day", {"meter": one}) for one in meters])[0] == [[]] * 3


def test_objects_lists_and_missing_arguments(service):
    answers, _ = call_each(
        service, [("db.values", {"a": {"é": 1}, "b": [1, 2]}), ("db.values", {})]
    )
    assert answers == [[{"a": {"é": 1}, "b": True, "c": "5%"}], [{"a": None, "b": None, "c": "5%"}]]


def test_a_query_cannot_write_even_as_the_owner(service, database):
    answers, ends = call_each(service, [("db.wipe", {}), ("db.delete", {}), ("db.stacked", {})])
    assert ends == ["error"] * 3
    assert "read-only transaction" in answers[0]
    assert "multiple commands" in answers[2]
    assert count(database, "SELECT count(*) FROM readings") == 4


def test_rows_and_bytes_are_capped_and_never_cut_short(service):
    calls = [("db.rows", {"a": a}) for a in (3, 4, 10**15)]
    calls += [("db.wide", {"a": 20_000, "b": 1}), ("db.wide", {"a": 1_000, "b": 20})]
    answers, _ = call_each(service, calls)
    assert answers[0] == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert all("over 3 rows" in answer for answer in answers[1:3])
    assert all("MAX_TOOL_RESULT_BYTES" in answer for answer in answers[3:])


def test_a_slow_query_is_stopped_in_the_database(service, database):
    answers, _ = call_each(service, [("db.hasty", {}), ("db.limit", {})])
    assert "timeout of 0.2 seconds" in answers[0]
    assert answers[1] == [{"a": "2min"}]
    eventually(lambda: not count(database, SLEEPERS), "the end of the query")


def test_the_end_of_a_run_stops_its_query(service, database):
    with hanging_up(service, "/execute", {"code": "tools['db.sleep'].run()"}):
        eventually(lambda: count(database, SLEEPERS), "the query")
    assert eventually(lambda: not count(database, SLEEPERS), "the end of the query")


def test_a_failure_names_its_cause_and_no_address_or_password(service):
    expected = [
        ("invalid input syntax for type integer", "db.number", {"a": "seven"}),
        ("NUL", "db.number", {"a": "\0"}),
        ("bad arguments", "db.values", {"b": [1, "a"]}),
        ("have one name", "db.twins", {}),
        ("cannot be reached", "db.down", {}),
        ("refused the login", "db.stranger", {}),
        ("[redacted]", "db.leak", {}),
    ]
    answers, _ = call_each(service, [call for _, *call in expected])
    for (cause, *_), answer in zip(expected, answers, strict=True):
        assert cause in str(answer)
    assert "127.0.0.1" not in str(answers)
    assert PASSWORD not in service.log + service.stdout


def test_check_connect_logs_in_and_plans_each_query_without_running_it(database, tmp_path):
    [tool] = tools_in(documented("sql", "yaml"), {":5432": f":{database.info.port}"}).values()
    owner = f"host={database.info.host} port={database.info.port} user=owner dbname=homeiq"
    expected = {
        "can plan the query": ("ok", {}),
        "plan the query": ("ok", {"query": "SELECT wipe()", "dsn": owner}),
        "without arguments": ("ok", {"query": "SELECT %(meter)s + %(since)s"}),
        '"reading" does not exist': ("fail", {"query": "SELECT * FROM reading"}),
        "permission denied": ("fail", {"query": "SELECT * FROM pg_authid"}),
        "authentication failed": ("fail", {"dsn": tool["dsn"].replace("}", "}x")}),
    }
    tools = {f"db.q{n}": tool | changes for n, (_, changes) in enumerate(expected.values())}
    _, found = check_connect(tmp_path, tools, DB_PASSWORD=PASSWORD)
    for (cause, (status, _)), (seen, finding) in zip(expected.items(), found.values(), strict=True):
        assert (seen, cause in finding) == (status, True), finding
        assert PASSWORD not in finding
    assert database.execute("SELECT count(*) FROM readings").fetchone() == (4,)
