import pytest

from tests.guest.cases import cases, check_reply

pytestmark = pytest.mark.language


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
    check_reply(service, case)


@pytest.mark.parametrize("case", cases("results.jsonl"))
def test_result_keeps_its_meaning(with_packages, case):
    check_reply(with_packages, case)
