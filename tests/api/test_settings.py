"""Settings as people write them, in the environment and in `.env`."""

import os
import secrets
from pathlib import Path

import pytest

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings, load_settings

ENV_FILE = "# Grüße\nMAX_MEMORY_MB=64\n\nexport SERVICE_NAME = 'Küche'  # a note\nOTHER_SERVICE=1\n"


@pytest.fixture
def load(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.lower() in (*Settings.model_fields, "cors_origins"):
            monkeypatch.delenv(name)

    def with_environment(env_file=None, **variables):
        if env_file is not None:
            Path(".env").write_bytes(env_file)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings()

    return with_environment


@pytest.mark.parametrize(
    "setting",
    """SERVICE_PORT=http SERVICE_PORT=65536 ISOLATION=docker LOG_LEVEL=loud
    EXECUTION_TIMEOUT=0 EXECUTION_TIMEOUT=nan EXECUTION_TIMEOUT=inf EXECUTION_TIMEOUT=30s
    EXECUTION_TIMEOUT=1,5 MAX_CPU_PERCENT=0 MAX_CPU_PERCENT=101 MAX_CPU_PERCENT=nan
    MAX_MEMORY_MB=1 MAX_MEMORY_MB=128MB MAX_CONCURRENT_EXECUTIONS=0 POOL_SIZE=-1 POOL_SIZE=1.5
    MAX_QUEUED_EXECUTIONS=-1 QUEUE_TIMEOUT=0 RATE_LIMIT_PER_MINUTE=-1 MAX_AST_NODES=0
    MAX_AST_NODES=5.000 RATE_LIMIT_PER_MINUTE=1.000 MAX_CODE_BYTES=0 MAX_CODE_BYTES=10,000
    MAX_CODE_BYTES=10.000 MAX_CONTEXT_BYTES=1,5MiB MAX_CONTEXT_BYTES=4*1024*1024
    MAX_OUTPUT_BYTES=lots MAX_RESULT_BYTES=2GiB ALLOWED_IMPORTS=json,os
    EXECUTION_TIMEZONE=Berlin EXECUTION_TIMEZONE=../../etc/passwd EXECUTION_TIMEZONE=Europe
    ALLOWED_ORIGINS=* ALLOWED_ORIGINS=http://a.test,* ALLOWED_ORIGINS=http://*.test CORS_ORIGINS=*
    ALLOWED_ORIGINS=null ALLOWED_ORIGINS=a.test ALLOWED_ORIGINS=http://a.test/page
    ALLOWED_ORIGINS=http://a.test;b.test
    ALLOW_UNSUPPORTED_FIRECRACKER=perhaps BOOT_TIMEOUT=0 START_TIMEOUT=-1""".split(),
)
def test_a_bad_value_is_refused_by_name(load, setting):
    name, _, value = setting.partition("=")
    with pytest.raises(SetupError, match=rf"^Bad setting\. .*\b{name}\b"):
        load(**{name: value})


def test_every_bad_value_is_named_at_once(load):
    with pytest.raises(SetupError, match=r"SERVICE_PORT: .* POOL_SIZE: "):
        load(SERVICE_PORT="x", POOL_SIZE="x")


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("MAX_CONTEXT_BYTES", "1.5 MiB", 3 * 2**19),
        ("MAX_CODE_BYTES", "20kB", 20_000),
        ("MAX_CODE_BYTES", "", 10_000),
        ("LOG_LEVEL", "debug", "DEBUG"),
        ("ISOLATION", "local\r", "local"),
        ("SERVICE_HOST", " ::1 ", "::1"),
        ("AUDIT_LOG", "audit.log\r", Path("audit.log")),
        ("AUDIT_LOG", "\r", None),
        ("ALLOWED_IMPORTS", "json, math,", ("json", "math")),
        (
            "ALLOWED_ORIGINS",
            "http://A.test:80/,https://[::1]:443",
            ("http://a.test", "https://[::1]"),
        ),
    ],
)
def test_a_value_is_read_as_it_was_meant(load, name, written, meant):
    assert getattr(load(**{name: written}), name.lower()) == meant


@pytest.mark.parametrize(("timeout", "percent", "seconds"), [("30", "50", 15), ("2", "10", 1)])
def test_cpu_seconds_are_a_share_of_the_timeout_and_at_least_one(load, timeout, percent, seconds):
    assert (
        load(EXECUTION_TIMEOUT=timeout, MAX_CPU_PERCENT=percent).guest_limits.cpu_seconds == seconds
    )


def test_there_is_no_default_token(load):
    with pytest.raises(SetupError, match="EXECUTOR_API_TOKEN is not set"):
        load(EXECUTOR_API_TOKEN="").operator_token()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "nuc.test"])
@pytest.mark.parametrize(
    "token", ["local-dev-token", "Zq8vN2kXw5Lr7Tb", "ab" * 20, "please-change-me-before-use"]
)
def test_a_weak_token_is_allowed_on_loopback_alone(load, token, host):
    for loopback in ("127.0.0.1", "::1", "localhost"):
        assert load(EXECUTOR_API_TOKEN=token, SERVICE_HOST=loopback).operator_token() == token
    with pytest.raises(SetupError, match="EXECUTOR_API_TOKEN is short or well known") as refusal:
        load(SERVICE_HOST=host).operator_token()
    assert token not in str(refusal.value)


def test_a_strong_token_is_allowed_anywhere_and_never_shown(load):
    token = secrets.token_hex(32)
    settings = load(EXECUTOR_API_TOKEN=f"{token}\r", SERVICE_HOST="0.0.0.0")
    assert settings.operator_token() == token
    assert token not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize("token", ["two words", "“pasted-from-a-document”"])
def test_a_token_that_no_header_can_carry_is_refused(load, token):
    with pytest.raises(SetupError, match="printable ASCII"):
        load(EXECUTOR_API_TOKEN=token).operator_token()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_an_env_file_is_read_as_windows_editors_save_it(load, encoding, newline):
    settings = load(f"POOL_SIZE=7\n{ENV_FILE}".replace("\n", newline).encode(encoding))
    assert (settings.pool_size, settings.max_memory_mb, settings.service_name) == (7, 64, "Küche")


def test_a_misspelt_setting_gets_a_warning_and_a_secret_of_the_tools_none(load, capsys):
    load(b"KEEP_RUN_DAYS=0\nHA_TOKEN=a\nHA_ADMIN_TOKEN=b\nASSISTANT_TOKEN=c\npool_size=1\n")
    warning = ".env line 1: KEEP_RUN_DAYS is no setting, and is ignored. Is it KEEP_RUNS_DAYS?\n"
    assert capsys.readouterr().err == warning


def test_the_environment_wins_over_the_env_file(load):
    settings = load(
        ENV_FILE.encode() + b"ALLOWED_ORIGINS=http://file.test",
        MAX_MEMORY_MB="256",
        SERVICE_NAME="",
        CORS_ORIGINS="http://environment.test",
    )
    assert (settings.max_memory_mb, settings.service_name) == (256, "Küche")
    assert settings.allowed_origins == ("http://environment.test",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ENV_FILE.encode("cp1252"), r"\.env is not valid UTF-8 \(line 1\).*save it as UTF-8"),
        (
            b"POOL_SIZE=1\r\n\r\n\r\nset MAX_MEMORY_MB=64\r\n",
            "line 4 is not of the form NAME=value",
        ),
        (b"MAX_MEMORY_MB: 64", "line 1 is not of the form"),
        (b"MAX_MEMORY_MB:64", "line 1 is not of the form"),
        (b"SERVICE_NAME='open", "line 1 is not of the form"),
        (b"POOL_SIZE=1\n" + "MAX_MEMORY_MB=64\r\n".encode("utf-16-le"), "line 2 .*two encodings"),
        (b"POOL_SIZE=1\n" + "MAX_MEMORY_MB=64".encode("utf-8-sig"), "line 2 .*two encodings"),
    ],
)
def test_an_env_file_that_would_be_misread_is_refused_with_its_line(load, content, message):
    with pytest.raises(SetupError, match=message):
        load(content)


def test_a_user_with_no_home_can_load_the_settings(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr("os.getuid", lambda: 61_234)
    assert str(load_settings().cache_dir) == "/var/cache/homeiq-executor"
