"""`notify(image=...)`: the picture reaches the phone, and is removed in the end."""

import io
import json
import re
import time

import httpx
import pytest
import yaml
from PIL import Image

from tests.home_assistant.instance import URL
from tests.home_assistant.manual import ENTRY, documented
from tests.home_assistant.phone import Phone
from tests.support.owner import Owner
from tests.support.service import ADMIN_TOKEN, PATIENCE, Service, eventually
from tests.support.toolfiles import write

pytestmark = pytest.mark.home_assistant

TOOLS = ["*", "home.notify", "home.call_service", "asking.notify"]
DAY = 86_400
PNG = "b'\\x89PNG\\r\\n\\x1a\\n'"


def ours(age):
    return f"{(time.time() - age) * 1000:.0f}-0123456789abcdef.png"


OLD, RECENT = ours(8 * DAY), ours(6 * DAY)
OWNERS = ["1000000000000.png", "holiday.jpeg"]


@pytest.fixture(scope="module")
def folder(home):
    """As an earlier service left it, with files of the owner's too."""
    (path := home.folder / "media/homeiq-executor").mkdir(parents=True, exist_ok=True)
    for file in [*(path / name for name in (OLD, RECENT, *OWNERS)), path.parent / OLD]:
        file.touch()
    return path


@pytest.fixture(scope="module")
def sender(home, plain_token, folder):
    entry = yaml.safe_load(ENTRY.read_text())["tools"]["home"]
    entry |= {"admin_token": home.token, "timeout": PATIENCE}
    tools = {"home": entry | {"allow": ["automation.reload"]}}
    tools["asking"] = entry | {"ask": ["notify.*"]}
    with Service(
        "local",
        TOOLS_FILE=write(home.folder / "pictures.yaml", {"tools": tools}),
        ENABLE_MCP_NETWORK_TOOLS=True,
        HA_TOKEN=plain_token,
        ADMIN_TOKEN=ADMIN_TOKEN,
        AUDIT_LOG=home.folder / "pictures.jsonl",
        EXECUTION_TIMEOUT=PATIENCE,
        POOL_SIZE=1,
    ) as running:
        eventually(lambda: not (folder / OLD).exists(), "the old picture's removal")
        yield running


@pytest.fixture
def phone(home, plain_token):
    with Phone(home, plain_token, "pixel") as one:
        yield one


def names(folder):
    return {file.name for file in folder.iterdir()}


def fetched(path, token=None):
    login = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.get(URL + path, headers=login, trust_env=False).raise_for_status().content


def notify(service, arguments):
    return service.run(f"import home\nawait home.notify('Look', {arguments})", tools=TOOLS)


def test_a_start_removes_our_old_pictures_and_no_others(sender, folder):
    assert names(folder) >= {RECENT, *OWNERS}
    assert (folder.parent / OLD).exists()


def test_the_manuals_chart_reaches_the_phone(sender, phone, plain_token):
    reply = sender.run(documented("A picture on your phone", "python"), tools=TOOLS)
    assert reply["return_value"]["entities"] == ["notify.mobile_app_pixel"], reply
    [push] = phone.received
    chart = Image.open(io.BytesIO(fetched(push["data"]["image"], plain_token)))
    assert (chart.format, chart.width > 400) == ("PNG", True)


def test_large_pictures_arrive_whole_when_sent_together(sender, phone, plain_token):
    code = """import asyncio, home
small = await home.camera('camera.demo_camera')
large = [small.ljust(size, b'x') for size in (3_000_000, 10_000_000)]
await asyncio.gather(*(home.notify(str(len(one)), image=one) for one in [*large, small]))
len(small)"""
    size = sender.value(code, tools=TOOLS)
    got = {
        int(one["message"]): fetched(one["data"]["image"], plain_token) for one in phone.received
    }
    assert got == {n: got[size].ljust(n, b"x") for n in (size, 3_000_000, 10_000_000)}


def test_without_a_phone_home_assistant_shows_the_picture(sender, home):
    reply = notify(sender, f"image={PNG} + b'shown'")
    assert reply["return_value"]["entities"] == ["notify.persistent_notification"]
    message = home.command("persistent_notification/get")[-1]["message"]
    assert fetched(re.fullmatch(r"Look\n\n!\[\]\((.*)\)", message)[1]).endswith(b"shown")


def test_only_the_type_and_size_are_shown_and_kept(sender, folder, home, phone):
    code = f"import asking\nawait asking.notify('Look', image={PNG}.ljust(2_000_000, b'x'))"
    before = names(folder)
    dry = sender.http.post("/dry-run", json={"code": code, "tools": TOOLS}).json()
    assert dry["planned"][0]["arguments"]["image"] == "PNG, 2000000 bytes"
    owner = Owner(sender)
    with owner.asked_by(code, tools=TOOLS) as (reply, question):
        assert question["arguments"] == dry["planned"][0]["arguments"]
        assert names(folder) == before
        owner.decide(question)
        assert reply.result()["success"]
    [new] = names(folder) - before
    assert phone.received[0]["data"] == {"image": f"/media/local/homeiq-executor/{new}"}
    audit = (home.folder / "pictures.jsonl").read_text()
    assert "PNG, 2000000 bytes" in audit
    assert "x" * 50 not in audit + json.dumps([dry, question, reply.result()])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("image='chart.png'", "open(name, 'rb').read()"),
        ("image=[1]", "a matplotlib figure"),
        ("image=b''", "empty or of another type"),
        ("image=b'<svg/>'", "PNG, JPEG and GIF"),
        (f"image={PNG}.ljust(10_000_001)", "at most 10000000"),
        (f"image={PNG}, target='notify.notifier'", "only to notify.persistent_notification"),
    ],
)
def test_a_picture_that_cannot_be_shown_is_refused(sender, folder, arguments, said):
    before = names(folder)
    assert said in notify(sender, arguments)["error"]
    assert names(folder) == before


def test_a_picture_stays_only_if_a_phone_was_told_of_it(sender, folder, home):
    before = names(folder)
    with Phone(home, home.token, "away", local=True):
        assert "id(s) [redacted] not connected" in notify(sender, f"image={PNG}")["error"]
        assert names(folder) == before
        with Phone(home, home.token, "here"):
            reached = notify(sender, f"image={PNG}")["return_value"]["entities"]
    assert (reached, len(names(folder) - before)) == (["notify.mobile_app_here"], 1)


def test_a_phone_whose_push_service_refuses_the_message_is_not_reached(sender, home):
    with Phone(home, home.token, "lost_one", failures=2):
        assert "Error sending notification to lost_one" in notify(sender, "")["error"]
        with Phone(home, home.token, "here"):
            reply = notify(sender, "")
            assert reply["return_value"]["entities"] == ["notify.mobile_app_here"]
            assert "notify.mobile_app_lost_one did not get it" in reply["notes"][0]
            assert len(notify(sender, "")["return_value"]["entities"]) == 2


def test_only_the_newest_pictures_are_kept(sender, folder, phone):
    for age in range(200):
        (folder / ours(DAY + age)).touch()
    assert notify(sender, f"image={PNG}")["success"]
    assert len(names(folder)) == 200 + len(OWNERS)
    assert RECENT not in names(folder)
    assert phone.received[0]["data"]["image"].rpartition("/")[2] in names(folder)


def test_without_an_administrator_it_says_so_and_no_login_fails(whole, home):
    before = (home.folder / "output").read_text().count("invalid authentication")
    assert "needs an administrator's token" in notify(whole, f"image={PNG}")["error"]
    assert notify(whole, "image=None")["success"]
    assert (home.folder / "output").read_text().count("invalid authentication") == before


def test_code_does_not_act_as_the_administrator(sender):
    reply = sender.run("import home\nawait home.call_service('automation', 'reload')", tools=TOOLS)
    assert "administrator" in reply["error"] or "Unauthorized" in reply["error"]
