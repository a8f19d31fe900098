"""What web pages can do with the server. Every request goes to loopback: only its headers name others."""

import json
import socket

import pytest

COMPLETIONS = "/v1/completions"
PAGE = "https://app.example"


def post(server, **headers):
    return server.respond("POST", COMPLETIONS, {"prompt": "1"}, {"Content-Type": "text/plain"} | headers)


def test_foreign_origins_and_hosts_are_refused_before_any_work(server):
    port = server.address[1]
    for origin in [
        PAGE,
        "null",
        "",
        "http://localhost:3000",
        "http://127.0.0.1",
        f"http://127.0.0.1:{port}.x",
    ]:
        response = post(server, Origin=origin)
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (403, None), origin
    for host in [
        "site.example",
        "localhost.site.example",
        "127.0.0.1.site.example",
        "site.example@localhost",
    ]:
        assert post(server, Host=host).status == 403, host
    # A page whose name has been rebound is of the same origin, and can read what it gets.
    rebound = {"Host": f"site.example:{port}", "Origin": f"http://site.example:{port}"}
    assert post(server, **rebound).status == 403
    for path in ["/", "/metrics", "/v1/models", "/other"]:
        status, body = server.fetch("GET", path, None, {"Host": "site.example"})
        assert (status, json.loads(body)["error"]["code"]) == (403, "host_not_allowed")
    twice = b"GET / HTTP/1.0\r\nHost: site.example\r\nHost: localhost\r\n\r\n"
    assert server.exchange(twice).startswith(b"HTTP/1.1 403 ")
    assert server.metric("prompt_tokens_total") == 0
    assert "--allow-origin" in server.logged()

    for host in [
        "localhost",
        "LOCALHOST.:80",
        "a.localhost",
        "[::1]:80",
        "192.0.2.7:80",
        "host.docker.internal",
    ]:
        assert post(server, Host=host).status == 200, host
    assert post(server, Origin=server.url).status == 200
    assert server.fetch("GET", "/health", None, {"Host": "probe.example"})[0] == 200
    assert server.fetch("GET", "/health", None, {"Origin": PAGE})[0] == 403


def test_an_allowed_origin_gets_cors_on_every_response(serve):
    server = serve(
        "--allow-origin", "HTTPS://App.example:443/", "--allow-origin", "app://notes", key="sesame"
    )
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,x-os"}
    preflight = server.respond("OPTIONS", COMPLETIONS, None, {"Origin": PAGE} | asking)
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,x-os"
    assert "POST" in preflight.headers["Access-Control-Allow-Methods"]
    assert (
        server.respond("OPTIONS", COMPLETIONS, None, {"Origin": "http://app.example"} | asking).status == 403
    )

    keyed = server.headers | {"Origin": PAGE}
    responses = [
        preflight,
        server.respond("GET", "/v1/models", None, keyed),
        server.respond("POST", COMPLETIONS, {"prompt": "1", "stream": True}, keyed),
        server.respond("POST", COMPLETIONS, {}, keyed),
        post(server, Origin=PAGE),
    ]
    assert [response.status for response in responses] == [204, 200, 200, 400, 401]
    for response in responses:
        assert (response.headers["Access-Control-Allow-Origin"], response.headers["Vary"]) == (PAGE, "Origin")
    assert post(server, Origin="app://notes").headers["Access-Control-Allow-Origin"] == "app://notes"
    plain = server.respond("GET", "/v1/models")
    assert (plain.headers["Access-Control-Allow-Origin"], plain.headers["Vary"]) == (None, "Origin")


def test_an_allowed_host_serves_its_own_pages(serve):
    server = serve("--allow-host", "llm.example", "--allow-host", "Proxy")
    assert post(server, Host="proxy:8000").status == 200
    assert post(server, Host="llm.example", Origin="https://llm.example").status == 200
    assert post(server, Host="llm.example", Origin="https://llm.example:8443").status == 403
    assert post(server, Host="a.llm.example").status == 403


def test_a_server_on_every_address_answers_to_the_machines_name(serve):
    server = serve("--host", "0.0.0.0", key="sesame")
    assert post(server, Host=f"{socket.gethostname()}:8000", **server.headers).status == 200
    assert post(server, Host="site.example", **server.headers).status == 403


def test_a_wildcard_allows_all_and_draws_a_warning(serve):
    server = serve("--allow-origin", "*", "--allow-host", "*")
    response = post(server, Host="site.example", Origin=PAGE)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert "any web page" in server.logged()


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--allow-origin", "app.example", "such as http://"),
        ("--allow-origin", "https://app.example/chat", "no path"),
        ("--allow-origin", "null", "any web page"),
        ("--allow-host", "https://llm.example", "a name such as"),
    ],
)
def test_a_wrong_value_is_explained(longreach, option, value, cause):
    assert cause in longreach.error("serve", option, value, status=2)
