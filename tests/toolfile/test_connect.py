"""`homeiq-executor tools check --connect`. The tests of `mcp` and `sql` have those kinds' part."""

from tests.support.catalogue import SECRETS, doing, http, named, python
from tests.support.house import KEY
from tests.support.toolfiles import check_connect


def test_it_calls_only_the_reads_that_need_no_arguments(house, tmp_path):
    tools = {
        "a.read": http(f"{house.url}/probed/read"),
        "a.write": http(f"{house.url}/probed/write", effect="write"),
        "a.mislabelled": http(f"{house.url}/probed/delete", method="DELETE"),
        "a.arguments": doing(house),
        "a.snippet": python("1"),
    }
    before = len(house.seen)
    status, found = check_connect(tmp_path, tools, **SECRETS)
    assert (status, {verdict for verdict, _ in found.values()}) == (0, {"ok"})
    assert [seen.target for seen in house.seen[before:]] == ["/probed/read"]


def test_it_names_what_is_wrong(house, secure_house, closed_socket, tmp_path):
    closed = closed_socket.getsockname()[1]
    expected = {
        f"port {closed}: Connection refused": http(f"http://127.0.0.1:{closed}/", effect="write"),
        "cannot be resolved": http("http://unknown.test/"),
        "needs `private: true`": http(f"http://{named('10.7.7.7')[1]}/", private=False),
        "certificate is not trusted: self": http(f"https://house.test:{secure_house.port}/"),
        "answered 401": http(f"{house.url}/a", headers={}),
        "answered 400": http(f"{house.url}/do/leak/400"),
        "no answer came within 0.05 seconds": http(f"{house.url}/do/hold/probe", timeout=0.05),
    }
    tools = {f"a.t{number}": tool for number, tool in enumerate(expected.values())}
    status, found = check_connect(tmp_path, tools, **SECRETS)
    assert status == 1
    for cause, (verdict, finding) in zip(expected, found.values(), strict=True):
        assert (verdict, cause in finding) == ("fail", True), finding
        assert KEY[:6] not in finding
