"""Times a model through Python and over HTTP on loopback: one worker, logging on.

    .venv/bin/python benchmarks/serving.py DIR [DIR ...]

It works on a copy of each directory, so its events are not kept. At half load, requests arrive at random, at half the
rate of one after another, and each is timed from when it was due.
"""

import random
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from local_server import served
from prometheus_client.parser import text_string_to_metric_families

import slatewise as sw
from slatewise.simulator.live import OverHttp

REQUESTS, BATCHES, BATCH = 1_000, 500, 100


def timed(call: Callable[[str], object], users: list[str]) -> list[float]:
    times = []
    for user in users:
        started = time.perf_counter()
        call(user)
        times.append(time.perf_counter() - started)
    return times


def shown(times: list[float]) -> str:
    return "p50 {:.1f} ms, p99 {:.1f} ms".format(*1_000 * np.percentile(times, [50, 99]))


def at_rate(url: str, users: list[str], rate: float) -> list[float]:
    own, answers = threading.local(), []

    def feed(user: str, due: float) -> float:
        own.server.call("POST", "/v1/recommend", {"user": user})
        return time.perf_counter() - due

    with ThreadPoolExecutor(16, initializer=lambda: setattr(own, "server", OverHttp(url))) as pool:
        due = time.perf_counter()
        for user in users:
            due += random.expovariate(rate)
            time.sleep(max(due - time.perf_counter(), 0))
            answers.append(pool.submit(feed, user, due))
    return [answer.result() for answer in answers]


def profile(url: str) -> str:
    """Mean milliseconds, from the server's own metrics."""
    connection = HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", "/metrics")
    samples = [
        own
        for family in text_string_to_metric_families(connection.getresponse().read().decode())
        for own in family.samples
    ]
    means = {own.labels["stage"]: own.value for own in samples if own.name == "slatewise_stage_seconds_sum"}
    return ", ".join(f"{stage} {1_000 * seconds / REQUESTS:.2f}" for stage, seconds in means.items())


def over_http(directory: Path, users: list[str], items: list[str]) -> None:
    started = time.perf_counter()
    with served(directory) as (url, _):
        print(f"  server ready                  {time.perf_counter() - started:.1f} s")
        server = OverHttp(url)

        def feed(user: str) -> None:
            server.call("POST", "/v1/recommend", {"user": user})

        def click_and_feed(user: str) -> None:
            server.send("events", [{"user": user, "item": random.choice(items)}])
            feed(user)

        alone = timed(feed, users)
        print(f"  HTTP feed                     {shown(alone)}, mean {1_000 * np.mean(alone):.1f} ms")
        print(f"  its stages                    {profile(url)}")
        print(f"  at half load                  {shown(at_rate(url, users, 0.5 / np.mean(alone)))}")
        server, started = OverHttp(url), time.perf_counter()  # as the last connection has been idle too long
        for _ in range(BATCHES):
            server.send("events", [{"user": random.choice(users), "item": random.choice(items)} for _ in range(BATCH)])
        print(f"  durable events, {BATCH} a batch   {BATCHES * BATCH / (time.perf_counter() - started):,.0f} a second")
        print(f"  then a click and its feed     {shown(timed(click_and_feed, users))}")


def main() -> None:
    random.seed(0)
    for given in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            directory = Path(shutil.copytree(given, Path(scratch, "model")))
            model = sw.open(directory)
            model.warm_up()
            users, items = random.choices(model.past.users.names, k=REQUESTS), model.past.items.names
            print(f"{given}: {len(items):,} items, ranker {model.report['ranker']}")
            print(f"  Python feed                   {shown(timed(model.recommend, users))}")
            started, everyone = time.perf_counter(), model.past.users.names[:10_000]
            model.recommend_for(everyone)
            print(f"  feeds in bulk, every core     {len(everyone) / (time.perf_counter() - started):,.0f} a second")
            over_http(directory, users, items)


if __name__ == "__main__":
    main()
