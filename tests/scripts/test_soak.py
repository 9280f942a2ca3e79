from collections import Counter

import httpx
import pytest

from soaking.ledger import Ledger
from soaking.run import soak


@pytest.mark.slow
def test_a_short_soak_with_faults_gives_no_wrong_answer_and_no_growth():
    assert soak("local", 400)


@pytest.mark.parametrize(
    ("marks", "counts", "saved", "fault"),
    [
        ([1, 1], [1], 1, "writes came twice"),
        ([1, 4], [1], 1, "writes are not on record"),
        ([1, 2], [1], 1, "forbidden writes were sent"),
        ([], [1], 1, "approved writes were not sent"),
        ([1], [1, 1], 1, "states were lost, so that a count came twice"),
        ([1], [1, 2], 1, "counts are beyond the saved state"),
        ([1], [1], 2, "states were saved by no run"),
    ],
)
def test_the_ledger_notices_each_fault(marks, counts, saved, fault):
    def store(request):
        run = {"run_id": "a", "tool_calls": [{"arguments": {"n": n}} for n in (1, 2)]}
        is_runs = request.url.path == "/runs"
        return httpx.Response(200, json=[run] if is_runs else {"state": {"count": saved}})

    ledger = Ledger(Counter(marks))
    ledger.approved, ledger.forbidden, ledger.counts = {1}, {2}, counts
    with httpx.Client(base_url="http://store", transport=httpx.MockTransport(store)) as admin:
        ledger.read_the_store(admin)
    assert list(ledger.faults()) == [fault]
