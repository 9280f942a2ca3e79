"""Tokens, CORS, request ids and the OpenAPI document."""

import hmac
import re

import jsonschema
import pytest

from homeiq_executor.api.auth import Tokens
from homeiq_executor.api.route import Route
from homeiq_executor.tools.callers import OPERATOR, Caller
from tests.support.raw import answer, begun
from tests.support.service import TOKEN

UNAUTHORISED = (401, "Invalid or missing executor token")
ALLOWED = "http://localhost:8030"


@pytest.fixture
def stranger(service):
    with service.client(token=None) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"X-Executor-Token": ""},
        {"X-Executor-Token": TOKEN[:-1]},
        {"X-Executor-Token": TOKEN + "x"},
        {"X-Executor-Token": TOKEN.upper()},
        {"X-Executor-Token": b"\xff\xfe"},
        {"X-Executor-Token": "local-dev-token"},
        {"Authorization": "Bearer"},
        {"Authorization": TOKEN},
        {"Authorization": f"Token {TOKEN}"},
        {"Cookie": f"token={TOKEN}"},
    ],
)
def test_without_the_token_nothing_runs_and_the_pool_stays_private(stranger, headers):
    for method, path in (("POST", "/execute"), ("GET", "/pool"), ("GET", "/status")):
        response = stranger.request(method, path, json={"code": "1"}, headers=headers)
        assert (response.status_code, response.json()["detail"]) == UNAUTHORISED


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Executor-Token": TOKEN},
        {"Authorization": f"Bearer {TOKEN}"},
        {"authorization": f"bearer  {TOKEN}"},
        {"X-Executor-Token": TOKEN, "Authorization": "Bearer for-a-proxy"},
    ],
)
def test_either_header_carries_the_token(stranger, headers):
    assert stranger.post("/execute", json={"code": ""}, headers=headers).status_code == 400


@pytest.mark.parametrize("length", [10, 2**40])
def test_the_token_is_checked_before_the_body_is_read(service, length):
    with begun(service, f"Content-Length: {length}", token="wrong") as connection:
        assert answer(connection) == UNAUTHORISED


@pytest.mark.parametrize("offered", ["first", "firs", "", "x" * 1000])
def test_every_token_is_compared_in_constant_time_at_one_length(monkeypatch, offered):
    tokens = Tokens({"first": OPERATOR, "second-and-longer": Caller("other")})
    lengths = []
    monkeypatch.setattr(hmac, "compare_digest", lambda a, b: lengths.append((len(a), len(b))))
    assert tokens.holder(offered) is None  # Even the right token: nothing else compares.
    assert lengths == [(32, 32), (32, 32)]


def test_probes_need_no_token(stranger):
    health = stranger.get("/health").json()
    assert (health["status"], health["service"]) == ("healthy", "ai-code-executor")
    assert health["mcp_initialized"] is True
    assert {"version", "uptime_seconds", "timestamp", "isolation"} <= set(health)
    assert stranger.get("/ready").json() == {"ready": True}


def preflight(client, origin):
    headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    return client.options("/execute", headers=headers)


def test_an_allowed_origin_gets_the_least_methods_and_no_credentials(stranger):
    response = preflight(stranger, ALLOWED)
    assert response.status_code == 200
    assert response.headers["Access-Control-Allow-Origin"] == ALLOWED
    assert response.headers["Access-Control-Allow-Methods"] == "POST"
    assert "X-Executor-Token" in response.headers["Access-Control-Allow-Headers"]
    assert "Access-Control-Allow-Credentials" not in response.headers
    refused = stranger.post("/execute", headers={"Origin": ALLOWED})
    assert (refused.status_code, refused.headers["Access-Control-Allow-Origin"]) == (401, ALLOWED)
    assert (refused.headers["Vary"], refused.headers["WWW-Authenticate"]) == ("Origin", "Bearer")


def test_a_preflight_gives_the_routes_own_methods(stranger):
    headers = {"Origin": ALLOWED, "Access-Control-Request-Method": "PUT"}
    allowed = stranger.options("/programs/x", headers=headers).headers
    assert allowed["Access-Control-Allow-Methods"] == "DELETE, GET, HEAD, PUT"


def test_a_route_must_say_who_may_call_it():
    with pytest.raises(TypeError, match="who"):
        Route("GET", "/secrets", "Anyone could read this", reply="text/plain")


def test_a_body_over_the_routes_own_limit_is_refused_before_it_arrives(service):
    with begun(service, f"Content-Length: {50 * 2**20}", line="PUT /programs/x") as connection:
        assert answer(connection) == (413, "The body is too large; limit is 262144 bytes")


@pytest.mark.parametrize(
    "origin", ["http://other.test", "null", "*", ALLOWED + ".other.test", "https://localhost:8030"]
)
def test_no_other_origin_gets_cors_headers(stranger, origin):
    assert preflight(stranger, origin).status_code == 400
    for response in (
        preflight(stranger, origin),
        stranger.get("/health", headers={"Origin": origin}),
    ):
        assert not [name for name in response.headers if name.startswith("access-control")]


@pytest.mark.parametrize("offered", ["a", "Job_7.retry-2", "x" * 64])
def test_a_plain_request_id_is_echoed(stranger, offered):
    response = stranger.post("/execute", headers={"X-Request-ID": offered})
    assert response.headers["X-Request-ID"] == offered


def test_any_other_request_id_is_replaced_by_a_new_one(stranger):
    offers = [b"", b"x" * 65, b"a b", b"<b>", b'a"b', "٣".encode(), b"\xff"]
    made = [
        stranger.get("/no", headers={"X-Request-ID": o}).headers["X-Request-ID"] for o in offers
    ]
    assert all(re.fullmatch("[0-9a-f]{32}", request_id) for request_id in made)
    assert len(set(made)) == len(offers)


def test_a_wrong_path_or_method_gets_json_too(stranger):
    assert stranger.get("/nowhere").json() == {"detail": "Not Found"}
    response = stranger.get("/execute")
    assert (response.status_code, response.headers["Allow"]) == (405, "POST")
    assert response.json() == {"detail": "Method Not Allowed"}


def test_real_replies_fit_the_openapi_document(service, stranger):
    document = stranger.get("/openapi.json").json()
    responses = [service.post(code) for code in ("1 / 0", "", None)] + [stranger.post("/execute")]
    responses += [service.http.get(path) for path in ("/health", "/ready", "/pool")]
    assert [response.status_code for response in responses] == [200, 400, 422, 401, 200, 200, 200]
    for response in responses:
        operation = document["paths"][response.url.path][response.request.method.lower()]
        content = operation["responses"][str(response.status_code)]["content"]
        schema = {**content["application/json"]["schema"], "components": document["components"]}
        jsonschema.validate(response.json(), schema)


def test_the_openapi_document_says_truly_which_routes_need_a_token(stranger):
    paths = stranger.get("/openapi.json").json()["paths"]
    assert {"/execute", "/health", "/ready", "/metrics", "/pool", "/status"} <= set(paths)
    for path, operations in paths.items():
        for method, operation in operations.items():
            refused = stranger.request(method, re.sub(r"\{\w+\}", "any", path)).status_code == 401
            assert refused == ("security" in operation), path
