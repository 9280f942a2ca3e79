"""What `connect` makes of addresses and tokens, and what it refuses before it reaches a house."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeiq_executor.commands.connect.address import origins
from homeiq_executor.commands.connect.dialogue import token_in
from homeiq_executor.errors import SetupError
from tests.support.catalogue import PUBLIC
from tests.support.house import House
from tests.support.service import ON_STUB_NETWORK, PATIENCE, ROOT, environment

TOKEN = f"eyJhbGciOiJIUzI1NiJ9.eyJpc3MiOiJ4In0.{'a-_' * 14}Z"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("http://192.168.1.10:8123/lovelace/0?edit=1#a", "http://192.168.1.10:8123"),
        (" <HTTPS://Home.Test:443/> \r\n", "https://home.test"),
        ("http://home.test/auth/authorize?client_id=http://a@b/", "http://home.test"),
        ("192.168.1.10:8123/", "http://192.168.1.10:8123 https://192.168.1.10:8123"),
        ("home.test/?back=http://a", "https://home.test http://home.test:8123 http://home.test"),
        ("[fd00::1]:8123", "http://[fd00::1]:8123 https://[fd00::1]:8123"),
    ],
)
def test_an_address_is_read_as_a_browser_shows_it(typed, meant):
    assert origins(typed) == meant.split()


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["", "http://", "https://a"]), st.text("a1.:/@[]#?%$ {}ü\\-", max_size=12))
def test_any_address_gives_origins_that_stay_as_they_are_or_an_error(start, rest):
    try:
        found = origins(start + rest)
    except SetupError:
        return
    assert [origins(origin) for origin in found] == [[origin] for origin in found]


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(
        ["{}", "{0}{0}", "{} Copy", "Bearer {}", '"{}"\r\n', "HA_TOKEN={}", "\x1b[200~{}\x1b[201~"]
    ),
    st.integers(0, len(TOKEN)),
    st.text(" \t\r\n\xa0", max_size=3),
)
def test_a_token_is_found_in_what_was_pasted_with_it(around, cut, gap):
    assert token_in(around.format(TOKEN[:cut] + gap + TOKEN[cut:])) == TOKEN
    assert token_in(TOKEN[: min(cut, len(TOKEN) - 1)]) is None


def refusal(folder, *arguments):
    done = subprocess.run(
        [*ON_STUB_NETWORK, "connect", *arguments],
        input=TOKEN,
        cwd=folder,
        env=environment("local"),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert (done.returncode, list(folder.iterdir())) == (3, []), done.stderr
    assert TOKEN not in done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["house.test"], "no terminal"),
        (["--yes"], "Give Home Assistant's address"),
        ([TOKEN, "--yes"], "That is a token"),
        (["http://anna:secret@house.test", "--yes"], "no user or password"),
        (["house.test", "--name", "json", "--yes"], "would shadow"),
        (["http://gone.test", "--token-stdin"], "cannot be resolved"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, arguments, cause):
    assert cause in refusal(tmp_path, *arguments)


def test_plain_http_is_not_guessed_for_a_host_on_the_internet(tmp_path):
    tried = re.findall(r"^  (\S+): ", refusal(tmp_path, f"{PUBLIC}:8123", "--token-stdin"), re.M)
    assert tried == [f"https://{PUBLIC}:8123"]


def test_another_server_is_sent_no_token(tmp_path):
    with House() as other:
        assert "Home Assistant was not found" in refusal(tmp_path, other.url, "--token-stdin")
        assert TOKEN not in repr(other.seen)


def test_a_wheel_has_the_examples_where_the_command_looks(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    shutil.unpack_archive(*tmp_path.glob("*.whl"), tmp_path, "zip")
    code = "from homeiq_executor.build.programs import shipped; print(shipped('examples/programs'))"
    found = Path(
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip()
    )
    assert found.is_relative_to(tmp_path)
    assert (found / "weekly_energy.py").is_file()
