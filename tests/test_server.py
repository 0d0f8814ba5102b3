"""Against a real server process."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import logs
import pytest
from fastapi.testclient import TestClient
from servers import feed, kill, serving

import slatewise as sw
from slatewise.server.app import application
from slatewise.server.following import Current


def test_two_events_from_a_new_user_change_the_feed_and_survive_kill_9(shop_directory):
    clicks = [{"id": item, "user": "new", "item": item, "action": "click"} for item in ("i81", "i85")]
    with serving(shop_directory) as client:
        before = feed(client, user="new")
        assert client.post("/v1/events", json=clicks).json() == {"accepted": 2, "duplicates": 0}
        after = feed(client, user="new")
        kill(client.process)
    assert logs.share_in(2, before) <= 0.5 < 0.8 <= logs.share_in(2, after)
    with serving(shop_directory) as client:
        assert feed(client, user="new") == after
        assert client.post("/v1/events", json=clicks).json() == {"accepted": 0, "duplicates": 2}
        assert client.get("/v1/stats").json()["live_events"] == 2


def test_every_acknowledged_event_survives_a_kill_in_mid_flow(shop_directory):
    acknowledged, enough = [], threading.Event()

    def write(writer):
        for batch in range(100):
            events = [{"user": f"w{writer}", "item": "i1", "id": f"{writer}-{batch}-{n}"} for n in range(5)]
            try:
                client.post("/v1/events", json=events).raise_for_status()
            except httpx.TransportError:
                return
            acknowledged.extend(events)
            if len(acknowledged) >= 2_000:
                enough.set()

    with serving(shop_directory, "--workers", "2") as client, ThreadPoolExecutor(8) as pool:
        writers = pool.map(write, range(8))
        assert enough.wait(120)
        kill(client.process)
        list(writers)
    assert sw.open(shop_directory).observe_many(acknowledged) == 0


def test_a_hidden_item_is_gone_at_once_on_every_worker(shop_directory):
    with serving(shop_directory, "--workers", "2") as client:
        best = feed(client, user="u1")[0]
        assert client.put("/v1/items", json=[{"item": best, "hidden": True}]).json() == {"accepted": 1}
        client.headers["connection"] = "close"
        with ThreadPoolExecutor(4) as pool:
            assert not any(best in items for items in pool.map(lambda _: feed(client, user="u1"), range(60)))


def test_what_was_served_is_logged_and_its_features_can_be_recomputed(shop_directory, shop):
    with serving(shop_directory) as client:
        client.post("/v1/events", json=[{"user": "new", "item": "i81"}])
        reply = client.post("/v1/recommend", json={"user": "new", "k": 3, "context": {"country": "Peru"}}).json()
        client.post("/v1/events", json=[{"user": "new", "item": "i2", "request_id": reply["request_id"]}])
    opened = sw.open(shop_directory)
    journal, (page,) = opened.journal, opened.served
    assert (page["request_id"], page["model"]) == (reply["request_id"], shop.trained.version)
    assert page["items"] == reply["items"]
    shop.journal.append([list(journal)[: page["position"]]])
    assert [vars(pick) for pick in shop.recommend(page["user"], 3, context=page["context"])] == reply["items"]


def test_a_busy_port_is_a_plain_error(shop_directory, cli):
    with serving(shop_directory) as client:
        done = cli("serve", shop_directory, "--port", client.base_url.port)
    assert done.returncode == 2
    assert "--port" in done.stderr


@pytest.fixture
def client(shop):
    with TestClient(application(Current(shop)), base_url="http://localhost") as client:
        yield client


JSON = {"content-type": "application/json"}


@pytest.mark.parametrize(
    ("path", "options", "status", "message"),
    [
        ("recommend", {"json": {"user": "u1", "k": 10**6}}, 422, "k: "),
        ("recommend", {"json": {"usr": "u1"}}, 422, "usr: unknown key"),
        ("recommend", {"json": {"user": "x" * 2_000}}, 422, "at most 1000"),
        ("recommend", {"json": {"user": True}}, 422, "user: "),
        ("recommend", {"json": {"filter": {"price": {"above": 1}}}}, 422, "price"),
        ("recommend", {"json": {"filter": {"size": 1}}}, 422, '"size"'),
        ("recommend", {"content": "{", "headers": JSON}, 422, "JSON"),
        ("recommend", {"content": '{"user": "\\ud800"}', "headers": JSON}, 422, "user"),
        ("recommend", {"content": '{"query": "\\ud800"}', "headers": JSON}, 422, "query"),
        ("recommend", {"data": {"user": "u1"}}, 415, "Content-Type"),
        ("events", {"json": {"user": "u", "item": "i"}}, 422, "list"),
        ("events", {"json": [{"user": "u", "item": "i"}, {"user": "u"}]}, 422, "1.item"),
        ("events", {"content": '[{"user": "u", "item": "i", "value": NaN}]', "headers": JSON}, 422, "value"),
        ("events", {"json": [{"user": "u", "item": "i", "time": 10**40}]}, 422, "time"),
        ("events", {"json": [{"user": "u", "item": "i", "time": "9999-12-31T23:59:59-10:00"}]}, 422, "future"),
        ("events", {"json": [{"user": "u", "item": "i"}] * 10_001}, 422, "10000"),
        ("events", {"content": b" " * (9 << 20), "headers": JSON}, 413, "MiB"),
        ("events", {"content": iter([b" " * (9 << 20)]), "headers": JSON}, 413, "MiB"),
        ("events", {"json": [{"user": "u", "item": "i"}], "headers": {"origin": "http://page.test"}}, 403, "origin"),
        ("recommend", {"json": {}, "headers": {"host": "rebound.test"}}, 403, "localhost"),
    ],
)
def test_bad_requests_get_their_cause_and_record_nothing(client, path, options, status, message):
    reply = client.post(f"/v1/{path}", **options)
    assert reply.status_code == status
    assert message in reply.json()["detail"]
    assert client.get("/v1/stats").json()["live_events"] == 0


def test_users_can_be_described_and_the_schema_is_served(client, shop):
    assert client.put("/v1/users", json=[{"user": 5, "plan": "gold"}]).json() == {"accepted": 1}
    shop.update_users([{"user": "u1", "plan": "free"}])
    shop.catch_up()
    assert shop.past.user_values("plan", shop.past.users.codes(["5", "u1"])).tolist() == [0, 1]
    assert "/v1/recommend" in client.get("/openapi.json").json()["paths"]
