import json

import pytest

from tests.support.service import ROOT

pytestmark = pytest.mark.both


def cases(name):
    lines = (ROOT / "tests/cases" / name).read_text().splitlines()
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, lines)]


@pytest.mark.parametrize("case", cases("ordinary.jsonl"))
def test_ordinary_python_gives_cpythons_answer(service, case):
    reply = service.run(case["code"], context=case["context"])
    assert reply["success"], reply["traceback"] or reply["error"]
    assert (reply["stdout"], reply["return_value"]) == (case["stdout"], case["return_value"])


@pytest.mark.parametrize("case", cases("household.jsonl"))
def test_household_program_runs_at_the_first_try(with_packages, case):
    reply = with_packages.run(**case["request"])
    assert reply["success"], reply["traceback"] or reply["error"]
    assert (reply["stdout"], reply["return_value"]) == (case["stdout"], case["return_value"])
    assert [file["name"] for file in reply["files"]] == case["files"]


@pytest.mark.parametrize("case", cases("edges.jsonl") + cases("faults.jsonl"))
def test_edge_of_the_api(service, case):
    response = service.http.post("/execute", content=json.dumps(case["request"]))
    reply = response.json()
    assert response.status_code == case["status"], reply
    assert {field: reply[field] for field in case["equals"]} == case["equals"]
    for field, text in case["contains"].items():
        assert text in reply[field]
