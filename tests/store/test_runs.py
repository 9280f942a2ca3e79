"""What is kept of a run, and finding it again."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox.backends import backend_for
from homeiq_executor.settings import Settings
from tests.store.helpers import (
    DRAW,
    PNG,
    SWITCH,
    fetch,
    ids,
    keeping,
    listed,
    on_disk,
    opened,
    switching,
)
from tests.support.house import KEY
from tests.support.owner import GUEST, UNLOCK, Owner, unlocking
from tests.support.service import ADMIN_TOKEN, TOKEN, Service, eventually, refused_start


def test_a_picture_is_found_after_a_restart_and_its_link_needs_no_token(tmp_path):
    settings = {"STATE_DIR": tmp_path / "new/state", "ADMIN_TOKEN": ADMIN_TOKEN, "POOL_SIZE": 1}
    with Service("local", **settings) as first:
        reply = first.run(DRAW, purpose="Yesterday's power")
        [file] = reply["files"]
        assert file["url"].startswith(f"{first.url}/files/")
    if os.geteuid() == 0:  # Under another launcher instance, the service had another uid.
        for path in (settings["STATE_DIR"], *settings["STATE_DIR"].iterdir()):
            os.chown(path, 2_000_000_007, -1)
    with Service("local", **settings) as second:
        [run] = listed(second, q="YESTERDAY")
        assert (run["run_id"], run["outcome"], run["code"]) == (reply["run_id"], "success", DRAW)
        for url in (file["url"], run["files"][0]["url"]):
            assert fetch(second, url).content == PNG
        assert second.value("len(open('chart.png', 'rb').read())", files_from=run["run_id"]) == 69
        folder = settings["STATE_DIR"]
        assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_no_context_input_file_tool_answer_or_token_is_kept(keeper, state):
    code = "tools['door.switch'].run(domain='light', pin=pin)\nlen(open('in.txt').read())  # seen"
    files = [{"name": "in.txt", "text": "input-of-mine"}]
    reply = keeper.run(code, context={"pin": "pin-of-mine"}, files=files, tools=[SWITCH])
    keeper.run(code, context={"pin": "pin-of-mine"}, files=files, tools=[SWITCH], dry_run=True)
    assert reply["return_value"] == 13
    last = keeper.run("'the last ' + 'word'")
    eventually(lambda: b"the last word" in on_disk(state), "the run on the disk")
    kept = on_disk(state)
    assert reply["run_id"].encode() in kept
    assert last["run_id"].encode() in kept
    for secret in ("pin-of-mine", "input-of-mine", TOKEN, ADMIN_TOKEN, KEY):
        assert secret.encode() not in kept


def test_a_failed_calls_error_is_kept_without_what_it_quotes(keeper, state):
    code = """
for call in (
    lambda: tools['door.unlock'].run('front', seconds=pin),
    lambda: tools['house.do'].run('leak-after', '3'),
):
    try:
        call()
    except ToolError as error:
        assert pin in str(error) or '400: ...' in str(error), str(error)
"""
    reply = keeper.run(code, context={"pin": "quoted-pin"}, tools=["door.unlock", "house.do"])
    assert reply["error"] is None
    assert [call["error"] for call in opened(keeper, reply["run_id"]).json()["tool_calls"]] == [
        "door.unlock: bad argument seconds",
        "house.do: the upstream answered 400",
    ]
    eventually(lambda: b"the upstream answered 400" in on_disk(state), "the run on the disk")
    assert b"quoted-pin" not in on_disk(state)


@pytest.mark.parametrize(
    ("call", "listed_tools", "cause"),
    [
        ("tools['door.unlok'].run()", None, "no such tool is granted to this token"),
        (unlocking("front"), None, "it is a write tool"),
        ("tools['house.do'].run('echo', 'x')", UNLOCK, "the request's `tools` leaves it out"),
        ("tools['house.do'].run('echo', '..')", None, "bad argument tag"),
        ("tools['house.down'].run()", None, "the upstream cannot be reached"),
        ("tools['house.do'].run('drop', 'x')", None, "the upstream broke off"),
        ("tools['house.ours'].run()", None, "its error is not kept"),
    ],
)
def test_a_cause_that_quotes_nothing_is_kept(keeper, call, listed_tools, cause):
    reply = keeper.run(call, tools=listed_tools)
    [kept] = opened(keeper, reply["run_id"]).json()["tool_calls"]
    assert kept["error"].startswith(f"{kept['name']}: {cause}")


def test_a_denial_is_kept_as_the_calls_error(keeper):
    with Owner(keeper).asked_by(unlocking("denied")) as (future, question):
        Owner(keeper).decide(question, approve=False)
    [kept] = opened(keeper, future.result()["run_id"]).json()["tool_calls"]
    assert kept["error"] == "door.unlock: the owner denied it, so the call was not made"


def test_filters_find_a_run_before_and_after_it_is_written(keeper, state):
    owner = Owner(keeper)
    code = "tools['door.unlock'].run('Vorder' + 'TÜR \"1\"')  # sought"
    with owner.asked_by(code) as (future, question):
        [waiting] = listed(keeper, q="sought", effect="write")
        assert waiting["outcome"] == "waiting"
        assert owner.ask("DELETE", f"/runs/{waiting['run_id']}").status_code == 409
        assert keeper.http.get("/health").json()["questions_waiting"] == 1
        owner.decide(question)
    door = future.result()["run_id"]
    dry = keeper.run(f"{switching('x')}  # sought", tools=[SWITCH], dry_run=True)["run_id"]
    with keeper.client(GUEST) as guest:
        body = {"code": "'50%_\\n' + 'done'", "purpose": "Sought by a guest ☃"}
        other = guest.post("/execute", json=body).json()["run_id"]
    expected = [
        ({"q": "sought"}, [other, dry, door]),
        ({"q": 'vordertür "1"'}, [door]),
        ({"q": "50%_"}, [other]),
        ({"q": "50__"}, []),
        ({"q": "☃"}, [other]),
        ({"q": "sought OR nothing"}, []),
        ({"q": "sought", "caller": "guest"}, [other]),
        ({"q": "GUEST", "limit": 1}, [other]),
        ({"q": "sought", "caller": "gues"}, []),
        ({"q": "sought", "tool": "door.unlock"}, [door]),
        ({"q": "sought", "tool": "door.*"}, [dry, door]),
        ({"q": "sought", "effect": "write", "program": ""}, [door]),
        ({"q": "sought", "before": dry}, [door]),
        ({"q": "sought", "before": "2001-01-01"}, []),
    ]
    for _ in range(2):
        assert [(filters, ids(keeper, **filters)) for filters, _ in expected] == expected
        eventually(lambda: b"50%_\\ndone" in on_disk(state), "the run on the disk")


def test_pages_leave_no_run_out_and_repeat_none(keeper):
    def run(number):
        body = {"code": f"import os  # paged {number}"}
        return keeper.http.post("/execute", json=body, headers={"X-Request-ID": "same"})

    with ThreadPoolExecutor(4) as threads:
        assert {reply.status_code for reply in threads.map(run, range(23))} == {400}
    seen, link = [], "?q=paged&limit=5"
    while link:
        page = Owner(keeper).ask("GET", f"/runs{link}")
        seen += page.json()
        link = page.links.get("next", {}).get("url")
        Owner(keeper).ask("DELETE", f"/runs/{seen[-1]['run_id']}").raise_for_status()
    assert sorted(int(run["code"].split()[-1]) for run in seen) == list(range(23))
    assert {run["outcome"] for run in seen} == {"refused"}
    assert "os" in seen[0]["refusal"]
    unescaped = Owner(keeper).ask("GET", f"/runs?q=paged&limit=1&before={seen[0]['time']}")
    left = Owner(keeper).ask("GET", "/runs?q=paged").json()
    earlier = [run for run in left if run["time"] < seen[0]["time"]]  # Two can share a millisecond.
    assert unescaped.json() == earlier[:1] != []


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=1001", "limit=²", "effect=x", "before=soon", "tool=a&tool=b"]
)
def test_a_bad_filter_is_named(keeper, query):
    refusal = Owner(keeper).ask("GET", f"/runs?{query}")
    assert refusal.status_code == 422
    assert f"`{query.partition('=')[0]}`" in refusal.json()["detail"]


@pytest.mark.parametrize("route", ["GET /runs", "GET /runs/x", "DELETE /runs/x"])
def test_only_the_admin_may_ask(keeper, route):
    assert keeper.http.request(*route.split()).status_code == 401


def test_a_running_run_is_listed_and_a_hang_up_keeps_its_output(keeper):
    body = {"code": "import time\nprint('so far', flush=True)\ntime.sleep(25)  # hung up"}
    headers = {"Accept": "application/x-ndjson"}
    with keeper.http.stream("POST", "/execute", json=body, headers=headers) as stream:
        lines = stream.iter_lines()
        assert json.loads(next(lines))["type"] == "output"
        [run] = listed(keeper, q="# hung up")
        assert (run["outcome"], run["stdout"]) == ("running", "so far\n")
    eventually(lambda: opened(keeper, run["run_id"]).json()["outcome"] == "abandoned")
    assert opened(keeper, run["run_id"]).json()["stdout"] == "so far\n"


def test_odd_text_is_kept_and_never_fails_a_request(keeper):
    body = '{"code": "1 # odd\\u0000\\ud800", "context": {"\\udc00": 1}}'
    assert keeper.http.post("/execute", content=body).status_code in (400, 422)
    with Owner(keeper).asked_by(unlocking({"odd": ["\0 \U000f0041", 1.5, None]})) as (reply, _):
        pass
    [run] = listed(keeper, q="\0 \U000f0041")
    assert run["run_id"] == reply.result()["run_id"]
    assert run["tool_calls"][0]["approval"] == "denied"


def test_a_forgotten_run_is_gone_from_the_disk(keeper, state):
    reply = keeper.run("open('a.txt', 'w').write('ЖЩЮЯ' * 9000)\nprint('ЖЩЮЯ')", purpose="ЖЩЮЯ")
    eventually(lambda: "ЖЩЮЯ".encode() * 100 in on_disk(state), "the file on the disk")
    assert "щю".encode() in on_disk(state)  # As searches see it
    path = f"/runs/{reply['run_id']}"
    assert Owner(keeper).ask("DELETE", path).json() == {"run_id": reply["run_id"]}
    for trace in ("ЩЮ", "щю", reply["run_id"]):
        assert trace.encode() not in on_disk(state)
    assert fetch(keeper, reply["files"][0]["url"]).status_code == 404
    assert [Owner(keeper).ask(how, path).status_code for how in ("GET", "DELETE")] == [404, 404]


def test_files_from_takes_only_the_callers_own_run(keeper):
    first = keeper.run("open('a.txt', 'w').write('x' * 200_000)\nopen('empty', 'w').close()")
    code = "[len(open(name).read()) for name in ('a.txt', 'empty')]"
    assert keeper.value(code, files_from=first["run_id"]) == [200_000, 0]
    with keeper.client(GUEST) as guest:
        refusals = [
            guest.post("/execute", json={"code": code, "files_from": run_id})
            for run_id in (first["run_id"], "0" * 32)
        ]
    assert [refusal.status_code for refusal in refusals] == [400, 400]
    assert refusals[0].text == refusals[1].text


@pytest.mark.parametrize(("setting", "status"), [("KEEP_RUNS_DAYS", 200), ("RUN_HISTORY", 404)])
def test_a_setting_of_0_keeps_nothing_new_and_deletes_nothing(house, tmp_path, setting, status):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/runs.db").write_text("from before")
    with keeping(house, tmp_path, **{setting: 0}) as service:
        reply = service.run(DRAW)
        assert reply["files"][0]["url"] is None
        assert opened(service, reply["run_id"]).status_code == status
        assert "STATE_DIR" in service.post("1", files_from=reply["run_id"]).text
        assert "store delete-runs" in service.log
    assert [path.read_text() for path in (tmp_path / "state").glob("runs*")] == ["from before"]


def test_a_folder_that_cannot_serve_is_named(keeper, state, tmp_path):
    assert "Another homeiq-executor uses" in refused_start(tmp_path, STATE_DIR=state)
    (tmp_path / "file").touch()
    assert "not a folder" in refused_start(tmp_path, STATE_DIR=tmp_path / "file")


def test_a_folder_in_other_use_keeps_its_owner_and_mode(house, tmp_path):
    tmp_path.chmod(0o755)
    before = tmp_path.stat()
    with keeping(house, tmp_path, STATE_DIR=tmp_path) as service:
        assert service.run(DRAW)["files"][0]["url"]
    assert (tmp_path.stat().st_uid, tmp_path.stat().st_mode) == (before.st_uid, before.st_mode)
    assert PNG in (tmp_path / "homeiq-executor-state/runs.db").read_bytes()


def test_a_folder_that_local_sandboxes_would_see_is_refused():
    backend = backend_for(Settings(isolation="local"), Path("/usr/local/var/state"))
    with pytest.raises(SetupError, match="STATE_DIR is inside /usr"):
        backend.__enter__()


def test_links_start_with_the_public_url(house, tmp_path):
    with keeping(house, tmp_path, PUBLIC_URL="https://home.example/executor/") as service:
        [file] = service.run(DRAW)["files"]
        for url in (file["url"], listed(service)[0]["files"][0]["url"]):
            assert url.startswith("https://home.example/executor/files/")
            assert fetch(service, url).content == PNG
