"""What `run` and `approvals` can do with a service that keeps runs and asks the owner."""

import json

from tests.support.owner import Owner, sent, unlocking
from tests.support.service import eventually


def test_a_dry_run_lists_its_writes_and_sends_none(as_owner, keeping, house):
    arguments = ("run", "--dry-run", "--tool", "door.unlock", "-c", unlocking("only\u202eplanned"))
    settings = {name: keeping.settings[name] for name in keeping.settings if name != "STATE_DIR"}
    said = (
        '[Would call door.unlock with {"seconds": 5, "door": "only\\u202eplanned"}, '
        "after approval]\n"
        "[The tools file says that each call of this tool needs approval.]\n"
        "[This was a dry run: nothing was changed]\n"
    )
    assert as_owner(*arguments, "--url", keeping.url) == (0, "", said)
    assert as_owner(*arguments, **settings) == (0, "", said)
    assert not sent(house, "planned")


def test_a_run_has_a_purpose_and_starts_with_the_files_of_another(as_owner, keeping):
    first = keeping.run("open('a.txt', 'w').write('on')")
    code = "open('b.txt', 'w').write(open('a.txt').read() * 2)"
    arguments = ("run", "-c", code, "--files-from", first["run_id"], "--purpose", "Say it twice")
    status, _, errors = as_owner(*arguments, "--url", keeping.url)
    assert status == 0, errors
    assert keeping.client(None).get(errors.split()[-2]).text == "onon"
    assert eventually(lambda: Owner(keeping).ask("GET", "/runs?q=Say+it+twice").json())
    status, _, errors = as_owner(*arguments)
    assert (status, "--files-from needs --url" in errors) == (2, True)


def test_a_late_decision_is_told_what_became_of_the_question(as_owner, keeping):
    owner = Owner(keeping)
    with owner.asked_by(unlocking("late")) as (reply, question):
        owner.decide(question)
        reply.result()
    became = f"{question['id']}  door.unlock, for operator, approved by admin; the call was sent\n"
    status, _, errors = as_owner("approvals", "deny", question["id"])
    assert (status, became in errors) == (1, True), errors
    assert as_owner("approvals", "list", "--ended")[1].startswith(became)
    assert json.loads(as_owner("approvals", "list", "--ended", "--json")[1])[0]["call"] == "sent"
