"""What goes wrong in a running shop, against real server processes."""

import asyncio
import json
import os
import resource
import shutil
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import logs
import numpy as np
import pytest
import schemathesis
from hypothesis import given, settings
from prometheus_client.parser import text_string_to_metric_families
from servers import KEYS, eventually, feed, kill, serving

import slatewise as sw
from slatewise.funnel import directory
from slatewise.funnel.feeds import Ask
from slatewise.server import queues


def send(client, *pairs, **more):
    events = [{"user": user, "item": item, "action": "click", **more} for user, item in pairs]
    return client.post("/v1/events", json=events).raise_for_status().json()


@pytest.fixture(scope="module")
def server(saved_shop, tmp_path_factory):
    """Tests that share it use users and items of their own."""
    with serving(shutil.copytree(saved_shop, tmp_path_factory.mktemp("served") / "shop")) as client:
        yield client


def test_unknown_values_and_a_first_live_event_on_an_old_log_harm_no_one(server):
    before = [feed(server, user=f"u{user}") for user in range(8)]
    send(server, ("who", "what"), action="how", context={"country": "where"})
    reply = server.post("/v1/recommend", json={"user": "nobody", "context": {"country": "Mars"}}).json()
    assert {"cold user", "unknown country"} <= set(reply["notes"])
    assert np.isfinite([pick["score"] for pick in reply["items"]]).sum() == 10
    after = [[item for item in feed(server, user=f"u{user}") if item != "what"] for user in range(8)]
    assert np.mean([logs.share_in(user % 4, items) for user, items in enumerate(after)]) >= 0.9
    assert np.mean([len(set(old) & set(new)) for old, new in zip(before, after, strict=True)]) >= 7


def test_paging_with_clicks_between_has_no_repeat_and_no_gap(server):
    items = [f"p{number}" for number in range(25)]
    server.put("/v1/items", json=[{"item": item, "shelf": "sale"} for item in items])
    pages, cursor = [], None
    for _ in range(3):
        reply = server.post(
            "/v1/recommend", json={"user": "pager", "filter": {"shelf": "sale"}, "cursor": cursor}
        ).json()
        pages.append([pick["item"] for pick in reply["items"]])
        cursor = reply["cursor"]
        send(server, ("pager", pages[-1][0]))
    assert (list(map(len, pages)), cursor) == ([10, 10, 5], None)
    assert {item for page in pages for item in page} == set(items)


def test_a_hidden_item_is_gone_from_every_path(server):
    user = next(user for user in map("u{}".format, range(3, 99, 4)) if "i120" in feed(server, user=user))
    paths = [("recommend", {"user": user}), ("recommend", {"filter": {"price": 1}, "k": 50})]
    paths += [
        ("recommend", {"query": "black", "k": 50}),
        ("similar", {"item": "i121", "k": 50}),
        ("rank", {"items": ["i120"]}),
    ]
    assert all("i120" in feed(server, path, **body) for path, body in paths)
    server.put("/v1/items", json=[{"item": "i120", "hidden": True}])
    assert not any("i120" in feed(server, path, **body) for path, body in paths)


def test_a_narrow_filter_finds_its_three_among_ten_thousand(server):
    server.put(
        "/v1/items", json=[{"item": f"n{n}", "lot": "rare" if n % 4_000 == 7 else "bulk"} for n in range(10_000)]
    )
    assert set(feed(server, user="u1", filter={"lot": "rare"})) == {"n7", "n4007", "n8007"}


def test_opposite_users_differ_and_the_metrics_count_stages_and_fallbacks(server):
    def metrics():
        families = text_string_to_metric_families(server.get("/metrics").text)
        return Counter({(own.name, *own.labels.values()): own.value for family in families for own in family.samples})

    before = metrics()
    assert not set(feed(server, user="u1", k=5)) & set(feed(server, user="u2", k=5))
    told = server.post("/v1/recommend", json={"explain": ["nothing"]}).json()["explanation"]
    assert told["fates"]["nothing"]["stage"] == "catalogue"
    server.delete("/v1/users/a/private name")
    added = metrics() - before
    assert (added["slatewise_feeds_total",], added["slatewise_fallbacks_total",]) == (3, 1)
    assert (
        added["slatewise_stage_seconds_count", "gbdt"]
        == added["slatewise_request_seconds_count", "/v1/recommend", "200"]
        == 3
    )
    assert any(name == "slatewise_model_age_seconds" for name, *_ in added)
    assert "private" not in str(added)


def test_a_retry_counts_once_and_a_click_before_its_impression_is_joined(shop_directory):
    with serving(shop_directory) as client:
        page = client.post("/v1/recommend", json={"user": "u1"}).json()
        click = {"id": "c", "request_id": page["request_id"]}
        assert [send(client, ("u1", page["items"][3]["item"]), **click)["accepted"] for _ in range(2)] == [1, 0]
        send(client, ("u1", page["items"][3]["item"]), action="impression", request_id=page["request_id"])
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait(60) == 0
        lines = client.output.read_text().splitlines()[1:]
    assert [(own.body["action"], own.body["slot"]) for own in sw.open(shop_directory).journal] == [
        ("click", 3),
        ("impression", 3),
    ]
    assert all("level" in json.loads(line) for line in lines)


def test_a_full_disk_acknowledges_nothing_falsely_and_feeds_go_on(shop_directory):
    with serving(shop_directory) as client:
        resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        batches = [[{"id": f"{batch} {n}", "user": "u", "item": "i1"} for n in range(200)] for batch in range(20)]
        statuses = [client.post("/v1/events", json=batch).status_code for batch in batches]
        assert set(statuses) == {200, 503}
        assert len(feed(client, user="u1")) == 10
        resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        accepted = [client.post("/v1/events", json=batch).json()["accepted"] for batch in batches]
    assert accepted == [0 if status == 200 else 200 for status in statuses]


@contextmanager
def under_load(client):
    """Yields the replies so far."""
    replies, stop = [], threading.Event()

    def ask():
        while not stop.is_set():
            replies.append(client.post("/v1/recommend", json={"user": "u1"}))

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(ask) for _ in range(2)]
        try:
            yield replies
        finally:
            stop.set()
    for asker in askers:
        asker.result()


def test_twenty_swaps_under_load_with_one_truncated_fail_no_request(shop_directory):
    model, weights = sw.open(shop_directory), {}
    weights[model.trained.version] = 1
    with serving(shop_directory) as client, under_load(client) as replies:
        for weight in range(2, 22):
            trained = model.revalued({"interaction": weight}).trained
            trained.add_to(shop_directory)
            if weight == 9:
                os.truncate(shop_directory / "versions" / trained.version / "arrays.bin", 1_000)
            directory.publish(shop_directory, version := trained.version)
            if weight == 9:
                eventually(lambda: client.get("/v1/stats").json()["failures"].get("swap"))
            else:
                eventually(lambda version=version: replies and replies[-1].json()["model"] == version)
                weights[version], model = weight, sw.open(shop_directory)
    assert {reply.status_code for reply in replies} == {200}
    scores = [
        [pick["score"] / weights[reply["model"]] for pick in reply["items"]]
        for reply in map(httpx.Response.json, replies)
    ]
    assert np.ptp(scores, axis=0).max() < 1e-6, "each reply is wholly of the version that it names"


def test_a_server_retrains_on_schedule_and_both_workers_switch(shop_directory):
    with serving(shop_directory, "--workers", "2", "--retrain-every", "0.001") as client:
        first = client.get("/healthz").json()["model"]
        send(client, ("new", "i81"), ("new", "i85"), ("leaver", "i1"))
        assert client.delete("/v1/users/leaver").json() == {"erased": "leaver"}
        client.headers["connection"] = "close"
        eventually(lambda: client.output.read_text().count("retrain ended") or not feed(client, user="new"), 400)
        eventually(lambda: all(client.get("/healthz").json()["model"] != first for _ in range(30)))
        assert logs.share_in(2, feed(client, user="new")) >= 0.8
    assert {"new", "leaver"} & set(sw.open(shop_directory).trained.past().users.names) == {"new"}


def private_megabytes(process):
    return (
        next(
            int(line.split()[1])
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
            if "RssAnon" in line
        )
        / 1_000
    )


def test_a_hundred_thousand_visitors_are_compacted_and_stay_within_the_stated_memory(shop_directory):
    with serving(shop_directory) as client:
        before = private_megabytes(client.process)
        for start in range(0, 100_000, 2_000):
            send(client, *((f"visitor {n}", f"i{n % 160}") for n in range(start, start + 2_000)))
            feed(client, user=f"visitor {start}")
        eventually(lambda: "Now serving" in client.output.read_text() and "compact ended" in client.output.read_text())
        assert private_megabytes(client.process) - before < 100
        assert logs.share_in(2, feed(client, user="visitor 81")) >= 0.6
    assert sw.open(shop_directory).position == 100_000


def test_bandits_count_on_across_a_restart_and_a_checkpoint_and_log_true_probabilities(tmp_path):
    pages = logs.mixed_pages(lambda rows: 0.1 + 0.02 * rows.type, pages=600)
    layout = {"use": "imab", "temperature": 0.5, "most": {"video": 1}}
    logs.train(pages, logs.mixed_catalogue(), recall="popular", ranker="none", layout=layout).save(
        root := tmp_path / "shop"
    )
    for half in range(2):
        with serving(root) as client:
            for user in range(500):
                page = client.post("/v1/recommend", json={"user": f"{half} {user}", "k": 3}).json()
                send(client, (f"{half} {user}", page["items"][0]["item"]), request_id=page["request_id"])
            kill(client.process)
        sw.compact(root) if not half else None
    (model := sw.open(root)).catch_up()
    assert model.past.responses[""].totals[-1].sum(axis=1)[:3].tolist() == [[1_000, 1_000], [1_000, 0], [1_000, 0]]
    with serving(root) as client, ThreadPoolExecutor(8) as pool:
        pages = list(pool.map(lambda _: client.post("/v1/recommend", json={"k": 3}).json()["items"], range(10_000)))
    for slot, kind in [(0, "video"), *((slot, kind) for slot in range(3) for kind in ("product", "article"))]:
        weights = [(page[slot]["type"] == kind) / page[slot]["probability"] for page in pages]  # Horvitz and Thompson
        assert abs(np.mean(weights) - 1) < 5 * np.std(weights) / np.sqrt(len(weights)) < 0.2


def test_keys_are_needed_off_loopback_and_each_opens_only_its_own(shop_directory, cli):
    done = cli("serve", shop_directory, "--host", "0.0.0.0")
    assert (done.returncode, "SLATEWISE_ADMIN_KEY" in done.stderr) == (2, True)
    with serving(shop_directory, env=os.environ | KEYS) as client:
        for path, operations in client.get("/openapi.json").json()["paths"].items():
            for method in operations:
                headers = [{"authorization": f"Bearer {key}"} for key in ("wrong", *KEYS.values())]
                statuses = [client.request(method, path, headers=own).status_code for own in ({}, *headers)]
                refused = [status in (401, 403) for status in statuses]
                for_clients = path in ("/v1/recommend", "/v1/rank", "/v1/similar", "/v1/events")
                assert refused == ([False] * 4 if path == "/healthz" else [True, True, not for_clients, False]), path
        assert client.get("/v1/stats", headers=headers[2] | {"sec-fetch-site": "cross-site"}).status_code == 403


def test_under_overload_requests_are_hurried_then_shed_and_a_bad_one_fails_alone(shop, monkeypatch):
    async def burst(asks):
        desk = queues.Desk(lambda: shop)
        working = asyncio.create_task(desk.run())
        replies = await asyncio.gather(*map(desk.submit, asks), return_exceptions=True)
        working.cancel()
        return replies

    good, bad = asyncio.run(burst([Ask(user="u1"), Ask(user="u1", filter={"size": 1})]))
    assert isinstance(bad, sw.InputError)
    monkeypatch.setattr(queues, "HURRY_AFTER", 0)
    monkeypatch.setattr(queues.Desk, "longest", 5)
    replies = asyncio.run(burst([Ask(user="u1")] * 8))
    assert [own.notes for own in (good, *replies[:5])] == [[]] + [["overloaded"]] * 5
    assert replies[0][0].score != good[0].score
    assert [own.status_code for own in replies[5:]] == [503] * 3
    assert len(list(shop.served)) == 6


def test_generated_requests_get_no_server_error(shop_directory):
    with serving(shop_directory) as client:
        schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
        schema.config.generation.update(allow_x00=True)

        @settings(max_examples=400)
        @given(schema.as_strategy())
        def check(case):
            case.call_and_validate(str(client.base_url), checks=[schemathesis.checks.not_a_server_error])

        check()
        assert client.get("/v1/stats").json()["failures"] == {}
