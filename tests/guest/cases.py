"""The files of `tests/cases`."""

import json

import pytest

from tests.support.service import ROOT

# These cases use the guest's memory limit, its disks or its working folder.
FOR_A_MICROVM = ("memory-by-small-objects", "host-file", "anomaly-isolation-forest", "uploaded-csv")


def cases(name):
    lines = (ROOT / "tests/cases" / name).read_text().splitlines()
    return [
        pytest.param(case, id=case["id"], marks=[pytest.mark.both] * (case["id"] in FOR_A_MICROVM))
        for case in map(json.loads, lines)
    ]


def check_reply(service, case):
    response = service.http.post("/execute", content=json.dumps(case["request"]))
    reply = response.json()
    assert response.status_code == case["status"], reply
    assert {field: reply[field] for field in case["equals"]} == case["equals"]
    for field, text in case["contains"].items():
        assert text in str(reply[field])
