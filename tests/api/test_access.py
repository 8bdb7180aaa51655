"""Every route, held against the four ways in."""

import re

# The least that each route asks for. A route that is missing here fails the test.
NEEDS = {
    "nothing": ["GET /healthz", "GET /", "GET /static/{name}", "POST /v1/sign-in", "POST /v1/sign-in/proof"],
    "read-only token": [
        "GET /v1/status",
        "GET /v1/events",
        "GET /v1/history",
        "GET /metrics",
        "GET /openapi.json",
        "GET /v1/jobs",
        "GET /v1/jobs/{id}",
        "GET /v1/jobs/{id}/log",
        "GET /v1/services/{name}/log",
        "GET /v1/presets",
        "POST /v1/fit",
        "GET /v1/fit/services",
        "GET /v1/tunings",
        "GET /v1/plan",
        "GET /v1/guard",
        "GET /v1/sign-in",
        "DELETE /v1/sign-in",
    ],
    "token": [
        "POST /v1/leases",
        "POST /v1/leases/{id}/renew",
        "DELETE /v1/leases/{id}",
        "POST /v1/jobs",
        "DELETE /v1/jobs/{id}",
        "PATCH /v1/jobs/{id}",
        "POST /v1/pause",
        "POST /v1/resume",
        "POST /v1/holds",
        *(f"POST /v1/services/{{name}}/{action}" for action in ("start", "stop", "restart", "sleep", "wake")),
    ],
    "socket": [
        "POST /v1/jobs/{id}/attempts",
        "POST /v1/jobs/{id}/progress",
        "POST /v1/jobs/{id}/retry",
        "POST /v1/jobs/{id}/interrupt",
        "POST /v1/batches",
        "POST /v1/reload",
        "POST /v1/notify/test",
        "POST /v1/fit/together",
        "POST /v1/tunings",
        "GET /v1/scenario",
        "GET /v1/tokens",
        "POST /v1/tokens",
        "DELETE /v1/tokens/{name}",
        "POST /v1/sign-in/codes",
    ],
}
WAYS = list(NEEDS)


def refusal(box, route, way, token=None):
    method, path = route.split()
    body = {"preset": "none"} if route == "POST /v1/jobs" else b"{"  # a refusal must come before validation
    reply = box.request(method, re.sub(r"{\w+}", "none", path), body, over_tcp=way != "socket", token=token)
    return reply.status if reply.status in (401, 403) else None


def test_each_route_lets_in_just_those_that_it_should(box, monkeypatch):
    status = box.start().client.status()
    monkeypatch.setattr(box.client, "status", lambda: status)  # or each request would wait on it for the address
    paths = box.request("GET", "/openapi.json").body["paths"]
    served = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert served == {route for routes in NEEDS.values() for route in routes}

    (box.folder / "config.yaml").write_text("[")  # so that a reload is refused, and the port stays
    first = box.cli("token").stdout.strip()
    tokens = {
        "nothing": [None, "wrong", first[:-1], "é"],
        "read-only token": [box.client.create_token("reader", read_only=True)["token"]],
        "token": [first, box.client.create_token("writer")["token"]],
        "socket": [None],
    }
    for needed, routes in NEEDS.items():
        for route in routes:
            for way in WAYS:
                expected = None if WAYS.index(way) >= WAYS.index(needed) else 401 if way == "nothing" else 403
                assert {refusal(box, route, way, token) for token in tokens[way]} == {expected}, (route, way)
    assert [refusal(box, route, "nothing") for route in ("GET /x", "POST /healthz", "OPTIONS /v1/pause")] == [401] * 3
