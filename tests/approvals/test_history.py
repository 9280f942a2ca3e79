"""GET /runs"""

from tests.support.owner import Owner, serving, unlocking
from tests.support.service import eventually


def kept(owner, request_id):
    def find():
        runs = owner.ask("GET", "/runs").json()
        return next((run for run in runs if run["request_id"] == request_id), None)

    return eventually(find, "the run")


def test_a_run_is_kept_with_its_code_output_and_calls_and_nowhere_on_disk(asking, owner):
    code = f"print('said-' + 'aloud')  # own-comment\n{unlocking('kept')}\n[1.0]"
    with owner.asked_by(code) as (_, question):
        owner.decide(question)
    run = kept(owner, question["request_id"])
    assert (run["code"], run["stdout"], run["result"]) == (code, "said-aloud\n", "[1.0]")
    [call] = run["tool_calls"]
    assert (call["approval"], call["arguments"]) == ("approved", {"door": "kept"})
    written = [path.read_bytes() for path in asking.folder.rglob("*") if path.is_file()]
    assert not any(b"own-comment" in text or b"said-aloud" in text for text in written)


def test_refused_code_is_kept_too(asking, owner):
    run = kept(owner, asking.post("import os").headers["X-Request-ID"])
    assert (run["outcome"], run["code"]) == ("refused", "import os")


def test_the_history_is_bounded_in_bytes(asking, owner):
    code = "import sys\nt = '\\1' * 60000\nprint(t)\nprint(t, file=sys.stderr)\nt"
    last = [asking.run(code) for _ in range(22)][-1]
    assert kept(owner, last["request_id"])["stdout"].endswith("[The rest was not kept.]")
    listed = owner.ask("GET", "/runs")
    assert len(listed.content) < 4.01 * 2**20
    assert 10 < len(listed.json()) < 22


def test_a_setting_turns_it_off(house, tmp_path):
    with serving(house, tmp_path, RUN_HISTORY=0) as service:
        service.run("1")
        refusal = Owner(service).ask("GET", "/runs")
    assert (refusal.status_code, "RUN_HISTORY" in refusal.text) == (404, True)
