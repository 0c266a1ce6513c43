"""The protocol on the wire. Every server here is the test's own, on loopback."""

import contextlib
import http.client
import json
import socket
import subprocess
import time
from urllib.parse import urlsplit

import pytest
from gymnasium import spaces
from support.manual import code_of
from support.simulators import COUNTS, NUMBER, WAIT, answer, background, count

import manyenv
from manyenv import Client, External
from manyenv.serving import listener, reply_cache, transport

A = "agent0"


@pytest.fixture
def served(stack):
    def build(space=NUMBER, **settings):
        external = External(space, NUMBER)
        server = stack.enter_context(manyenv.serve(external, **settings))
        return stack.enter_context(manyenv.to_poll(external)), server

    return build


def address(server):
    return "127.0.0.1", urlsplit(server.url).port


def post(server, name, body=None, headers=(), **fields):
    with contextlib.closing(http.client.HTTPConnection(*address(server), timeout=WAIT)) as link:
        headers = {"Content-Type": "application/json", **dict(headers)}
        link.request("POST", f"/v1/{name}", json.dumps(fields) if body is None else body, headers)
        response = link.getresponse()
        return response.status, json.loads(response.read())


def raw(stack, server, data):
    link = stack.enter_context(socket.create_connection(address(server), WAIT))
    link.sendall(data)
    return link


def head(size):
    lines = "POST /v1/start_episode HTTP/1.1", "Host: localhost", "Content-Type: application/json"
    return "\r\n".join([*lines, size, "", ""]).encode()


def wake(door):
    """Ends a wait in `accept`. Some systems refuse this, and do it on `close`."""
    with contextlib.suppress(OSError):
        door.shutdown(socket.SHUT_RDWR)


def is_dropped(link):
    with contextlib.suppress(ConnectionResetError):
        return link.recv(1) == b""
    return True


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "localhost.invalid"])
def test_any_host_but_loopback_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would bind"))
    with pytest.raises(ValueError, match="needs a token"):
        manyenv.serve(External(NUMBER, NUMBER), host)
    with pytest.raises(ValueError, match="not empty"):
        manyenv.serve(External(NUMBER, NUMBER), host, token="")


def test_a_token_is_checked(served):
    _, server = served(token="sesame")
    for token in (None, "sesam", "sesame2"):
        with pytest.raises(PermissionError, match="Bearer"):
            Client(server.url, token).start_episode()
    assert post(server, "start_episode", headers={"Authorization": "Bearer é"})[0] == 401
    assert Client(server.url, "sesame").start_episode()


def test_web_pages_cannot_reach_a_server_without_a_token(served):
    _, server = served()
    for headers, status in [
        ({"Origin": "http://page.invalid"}, 403),
        ({"Host": "page.invalid:80"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "[::1]:80"}, 200),
    ]:
        assert post(server, "start_episode", headers=headers)[0] == status


def test_bad_requests_are_refused_and_the_episode_goes_on(served, stack):
    poll, server = served(max_body_bytes=200_000)
    episode = post(server, "start_episode")[1]["episode_id"]
    for body, status, message in [
        (b"\x80\x04K\x01.", 400, "not JSON"),
        (b"\xff\xfe{", 400, "byte-order mark"),
        (("[" * 99).encode("utf-16"), 413, "32 deep"),
        (b"[]", 400, "JSON object"),
        (b'{"observation": NaN}', 400, "NaN"),
        (b'{"observation": 1}', 400, "episode_id"),
        (b'{"episode_id": [], "observation": 1}', 400, "episode_id"),
        (b'{"episode_id": "a", "observation": 1, "obs": 1}', 400, "'obs'"),
        (b'{"episode_id": "a", "observation": 1, "request_id": []}', 400, "request_id"),
        (b"[" * 100_000, 413, "32 deep"),
        (b'["\\"' + b"]" * 50 + b'",' + b"[" * 50, 413, "32 deep"),
        (b" " * 200_001, 413, "200000 bytes"),
    ]:
        got, reply = post(server, "get_action", body)
        assert (got, message in reply["message"]) == (status, True), reply
    assert post(server, "close")[0] == 404
    assert b" 413 " in raw(stack, server, head("Content-Length: 9999999999")).recv(999)
    chunks = head("Transfer-Encoding: chunked") + b"30d41\r\n" + b" " * 200_001 + b"\r\n"
    assert b" 413 " in raw(stack, server, chunks).recv(999)
    assert b" 400 " in raw(stack, server, b"nonsense\r\n\r\n").recv(999)
    client = Client(server.url)
    with pytest.raises(ValueError, match="limit of 200000"):
        client.log_returns(episode, 0, {"k": " " * 200_000})
    client.log_returns(episode, 0, {"k": "[" * 99})
    assert answer(poll, client, episode, 1, 2)[1] == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_body_may_start_with_a_byte_order_mark(served, encoding):
    _, server = served()
    status, reply = post(server, "start_episode", "\ufeff{}".encode(encoding))
    assert (status, list(reply)) == (200, ["episode_id"])


def test_slow_clients_hold_up_nobody_and_are_dropped(served, stack, monkeypatch):
    monkeypatch.setattr(listener, "PATIENCE_SECONDS", 0.5)
    poll, server = served()
    client = Client(server.url)
    episode = client.start_episode()
    asked = background(client.get_action, episode, 1)
    starts = b"", b"POST /v1/sta", head("Content-Length: 9") + b"{"
    links = [raw(stack, server, start) for start in starts]
    assert poll.poll(WAIT)[0] == {episode: {A: 1}}
    assert all(map(is_dropped, links))
    poll.send_actions({episode: {A: 2}})
    assert asked.result(WAIT) == 2


def test_a_crowd_of_idle_connections_keeps_nobody_out(served, stack, monkeypatch):
    monkeypatch.setattr("manyenv.serving.server._most_connections", lambda _: 4)
    _, server = served()
    links = [raw(stack, server, b"") for _ in range(8)]
    assert post(server, "start_episode")[0] == 200
    assert all(map(is_dropped, links[:5]))


def test_a_repeated_request_is_answered_again_and_counted_once(served):
    poll, server = served()
    first, again = (post(server, "start_episode", request_id="some text") for _ in range(2))
    assert first == again
    episode = first[1]["episode_id"]

    def call(name, request_id, **fields):
        return post(server, name, episode_id=episode, request_id=request_id, **fields)

    asked = [background(lambda: call("get_action", 0, observation=1)) for _ in range(3)]
    poll.poll(WAIT)
    poll.send_actions({episode: {A: 5}})
    replies = [future.result(WAIT) for future in asked] + [call("get_action", 0, observation=1)]
    assert replies == [(200, {"action": 5})] * 4
    for number in range(1, 41):
        assert call("log_returns", number, reward=1) == call("log_returns", number, reward=1)
    assert call("log_returns", 40, reward=2)[0] == call("log_returns", 1, reward=1)[0] == 409
    assert [call("end_episode", 41, observation=2) for _ in range(2)] == [(200, {})] * 2
    assert poll.poll(WAIT)[:2] == ({episode: {A: 2}}, {episode: {A: 40}})
    assert poll.poll(0)[0] == {}


def test_the_reply_cache_forgets_past_episodes_but_not_live_ones(stack, monkeypatch):
    monkeypatch.setattr(reply_cache, "_PAST_EPISODES_KEPT", 2)
    external = External(NUMBER, NUMBER, max_episodes=2)
    stack.enter_context(manyenv.make(external, 1, timeout=1))
    server = stack.enter_context(manyenv.serve(external))
    live = post(server, "start_episode", request_id="still live")
    past = [None] * 10
    for i in range(10):
        past[i] = post(server, "start_episode", request_id=f"episode {i}")
        external.end_episode(past[i][1]["episode_id"], 0)
    assert post(server, "start_episode", request_id="still live") == live
    assert post(server, "start_episode", request_id="episode 0") != past[0]


def lossy_proxy(stack, server):
    """Passes on every request, and cuts the connection instead of every third reply."""
    door = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

    def forward(source, target):
        while data := source.recv(65536):
            target.sendall(data)

    def relay(near):
        with near, socket.create_connection(address(server)) as far:
            for link in (near, far):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            background(forward, near, far)
            for _ in range(2):
                near.sendall(far.recv(65536))
            far.recv(65536)
            near.shutdown(socket.SHUT_RDWR)

    def accept():
        while True:
            background(relay, door.accept()[0])

    background(accept)
    stack.callback(wake, door)
    return f"http://127.0.0.1:{door.getsockname()[1]}"


def test_the_client_retries_and_nothing_is_lost_or_doubled(stack):
    external = External(COUNTS, NUMBER)
    client = Client(lossy_proxy(stack, stack.enter_context(manyenv.serve(external))))
    with manyenv.make(external, 4, timeout=WAIT) as envs:
        players = [background(count, client, name, 3) for name in range(4)]
        rollout = manyenv.collect(envs, lambda obs: obs[:, 1] + obs[:, 2], 12)
    assert (rollout.reward == rollout.action + 0.5).all()
    assert (rollout.next_obs[..., 3] == rollout.action).all()
    assert len({tuple(obs[:3]) for obs in rollout.obs.reshape(-1, 4)}) == 48
    assert [player.result(WAIT) for player in players] == [4] * 4


@pytest.mark.parametrize("counted", [False, True])
def test_a_request_that_other_threads_overtake(served, monkeypatch, counted):
    poll, server = served()
    client = Client(server.url)
    episode = client.start_episode()
    attempt, others = client._transport._attempt, 3 * reply_cache.REPLIES_KEPT

    def overtaken(*request):
        monkeypatch.undo()
        if counted:
            attempt(*request)
        for _ in range(others):
            client.log_returns(episode, 1)
        if counted:
            raise ConnectionResetError
        return attempt(*request)

    monkeypatch.setattr(client._transport, "_attempt", overtaken)
    if counted:
        with pytest.raises(ConnectionError, match="no longer has it"):
            client.log_returns(episode, 0.5)
        with pytest.raises(External.Expired):
            client.log_returns(episode, 1)
    else:
        client.log_returns(episode, 0.5)
    Client(server.url).end_episode(episode, 0)
    assert poll.poll(WAIT)[1] == {episode: {A: others + 0.5}}


def test_a_long_wait_is_resent_and_has_a_deadline(served, monkeypatch):
    monkeypatch.setattr(transport, "RESEND_SECONDS", 0.05)
    poll, server = served()
    client = Client(server.url)
    episode = client.start_episode()
    asked = background(client.get_action, episode, 1)
    poll.poll(WAIT)
    time.sleep(0.2)
    poll.send_actions({episode: {A: 2}})
    assert asked.result(WAIT) == 2
    assert poll.poll(0)[0] == {}
    hasty = Client(server.url, timeout=1)
    with pytest.raises(TimeoutError, match="timeout=1 s"):
        hasty.get_action(episode, 3)
    with pytest.raises(External.Expired, match="without an answer"):
        hasty.get_action(episode, 4)


def test_a_closed_server_tells_those_who_wait(served):
    poll, server = served()
    client = Client(server.url)
    episode = client.start_episode()
    asked = background(client.get_action, episode, 1)
    poll.poll(WAIT)
    server.close()
    assert isinstance(asked.exception(WAIT), External.Closed)
    assert poll.poll(WAIT)[3] == {episode: {A: True, "__all__": True}}


def test_an_action_that_json_cannot_hold_ends_the_episode(stack):
    external = External(NUMBER, spaces.Box(-1, 1, (1,)))
    client = Client(stack.enter_context(manyenv.serve(external)).url)
    with manyenv.make(external, 1, timeout=WAIT) as envs:
        asked = background(client.get_action, client.start_episode(), 1)
        envs.reset()
        *_, truncated, info = envs.step([[float("inf")]])
        assert (truncated, info["valid"]) == (True, False)
        assert "unfit" in str(asked.exception(WAIT))


def test_a_server_out_of_reach(stack):
    # Bound and not listening, so that the port is ours and refuses.
    unanswered = stack.enter_context(socket.socket())
    unanswered.bind(("127.0.0.1", 0))
    client = Client(f"http://127.0.0.1:{unanswered.getsockname()[1]}", retry_for=0.05)
    with pytest.raises(ConnectionError, match="out of reach"):
        client.start_episode()


@pytest.mark.parametrize(("status", "message"), [(502, "proxy answered 502"), (200, "no manyenv")])
def test_a_reply_from_something_else(stack, status, message):
    url = answering(stack, [b"HTTP/1.0 %d Other\r\n\r\n<html>" % status])
    with pytest.raises(ConnectionError, match=message):
        Client(url, retry_for=0.05).start_episode()


def answering(stack, pieces):
    """The URL of a server that sends these bytes to every request, and hangs up."""
    door = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    stack.callback(wake, door)

    def reply():
        while True:
            with door.accept()[0] as link:
                link.recv(65536)
                for piece in pieces:
                    link.sendall(piece)
                    time.sleep(0.002)

    background(reply)
    return f"http://127.0.0.1:{door.getsockname()[1]}"


@pytest.mark.parametrize(
    "pieces",
    [
        [b"HTTP/1.1 200 OK\r\ncontent-len", b"gth: 4\r\n\r\nab", b"cd"],
        [
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
            b"3\r\nbcd\r\n0\r\n\r\n",
        ],
        [b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\nab", b"cd"],
    ],
)
def test_a_reply_as_a_proxy_may_frame_it(stack, pieces):
    link = transport.Transport(answering(stack, pieces), None, 30, 0.05)
    assert [link.request("spaces", None) for _ in "12"] == [(200, b"abcd")] * 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nab", "was complete"),
        (b"SSH-2\r\n", "not HTTP"),
    ],
)
def test_a_reply_that_is_cut_short_or_is_not_http(stack, data, message):
    with pytest.raises(ConnectionError, match=message):
        Client(answering(stack, [data]), retry_for=0.05).start_episode()


def test_spaces_without_a_json_form_are_refused():
    for space in (spaces.Space(), spaces.Dict({1: NUMBER})):
        with pytest.raises(ValueError, match="JSON"):
            manyenv.serve(External(space, NUMBER))


@pytest.mark.system
def test_the_manuals_curl_session(served):
    poll, server = served(spaces.Box(-1, 1, (2,)), token="sesame")
    (script,) = code_of("simulators", "sh")
    command = ["bash", "-ec", f"export no_proxy='*'; URL={server.url} TOKEN=sesame\n{script}"]
    session = background(subprocess.check_output, command)
    (episode,) = poll.poll(WAIT)[0]
    poll.send_actions({episode: {A: 1}})
    assert poll.poll(WAIT)[1:3] == ({episode: {A: 1.5}}, {episode: {A: True, "__all__": True}})
    assert b'{"action":1}' in session.result(WAIT)
