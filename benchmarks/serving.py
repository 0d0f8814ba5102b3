"""Times a model through Python and over HTTP on loopback: one worker, one client, logging on.

    .venv/bin/python benchmarks/serving.py DIR [DIR ...]

It works on a copy of each directory, so its events are not kept.
"""

import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

import slatewise as sw

REQUESTS, BATCHES, BATCH = 1_000, 500, 100


def latency(call: Callable[[str], object], users: list[str]) -> str:
    times = []
    for user in users:
        started = time.perf_counter()
        call(user)
        times.append(1_000 * (time.perf_counter() - started))
    return "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(times, [50, 99]))


def connected(port: int) -> HTTPConnection:
    for _ in range(6_000):
        try:
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/healthz")
            connection.getresponse().read()
        except ConnectionError:
            time.sleep(0.02)
        else:
            return connection
    sys.exit("The server did not start.")


def over_http(directory: Path, users: list[str], items: list[str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    started = time.perf_counter()
    command = [sys.executable, "-m", "slatewise", "serve", directory, "--port", str(port)]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        connection = connected(port)
        print(f"  server ready                  {time.perf_counter() - started:.1f} s")

        def post(path: str, body: object) -> None:
            connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if reply.read() and reply.status != 200:
                sys.exit(f"{path} answered {reply.status}")

        def feed(user: str) -> None:
            post("/v1/recommend", {"user": user})

        def click_and_feed(user: str) -> None:
            post("/v1/events", [{"user": user, "item": random.choice(items)}])
            feed(user)

        print(f"  HTTP feed                     {latency(feed, users)}")
        started = time.perf_counter()
        for _ in range(BATCHES):
            post("/v1/events", [{"user": random.choice(users), "item": random.choice(items)} for _ in range(BATCH)])
        print(f"  durable events, {BATCH} a batch   {BATCHES * BATCH / (time.perf_counter() - started):,.0f} a second")
        print(f"  then a click and its feed     {latency(click_and_feed, users)}")
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    random.seed(0)
    for given in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            directory = Path(shutil.copytree(given, Path(scratch, "model")))
            model = sw.open(directory)
            model.warm_up()
            users, items = random.choices(model.past.users.names, k=REQUESTS), model.past.items.names
            print(f"{given}: {len(items):,} items, ranker {model.report['choices']['ranker']['use']}")
            print(f"  Python feed                   {latency(model.recommend, users)}")
            started, everyone = time.perf_counter(), model.past.users.names[:10_000]
            model.recommend_for(everyone)
            print(f"  feeds in bulk, every core     {len(everyone) / (time.perf_counter() - started):,.0f} a second")
            over_http(directory, users, items)


if __name__ == "__main__":
    main()
