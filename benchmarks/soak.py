"""Two workers under steady load on loopback, retraining as they go. Linux only.

    .venv/bin/python benchmarks/soak.py DIR [MINUTES]

It works on a copy of the directory. Each visit is a feed and a click, and one visitor in five is new.
"""

import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from local_server import served

import slatewise as sw
from slatewise.simulator.live import OverHttp

CLIENTS, VISITS = 4, 40  # a second, in all


def megabytes(server: int) -> list[int]:
    """Each worker's private memory."""
    children = (Path("/proc", pid) for pid in Path(f"/proc/{server}/task/{server}/children").read_text().split())
    statuses = [(own / "status").read_text() for own in children if "spawn_main" in (own / "cmdline").read_text()]
    return [int(status.partition("RssAnon:")[2].split()[0]) // 1_000 for status in statuses]


def soak(directory: Path, minutes: int) -> None:
    users, versions, errors, times = sw.open(directory).past.users.names, Counter(), Counter(), []

    def visit(url: str, end: float) -> None:
        while time.monotonic() < end:
            server = OverHttp(url)  # anew now and then, so that both workers get some
            for _ in range(20):
                time.sleep(random.expovariate(VISITS / CLIENTS))
                user, started = (
                    random.choice(users) if random.random() < 0.8 else str(random.random()),
                    time.monotonic(),
                )
                try:
                    page = server.call("POST", "/v1/recommend", {"user": user})
                    times.append(time.monotonic() - started)
                    versions[page["model"]] += 1
                    errors.update(note for note in page["notes"] if note.endswith(("failed", "overloaded")))
                    click = {"user": user, "item": random.choice(page["items"])["item"], "action": "click"}
                    server.send("events", [click | {"request_id": page["request_id"]}])
                except sw.InputError as error:
                    errors[str(error)] += 1
            server.close()

    with served(directory, "--workers=2", "--retrain-every=0.01", log=sys.stderr) as (url, process):
        end = time.monotonic() + 60 * minutes
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(visit, url, end) for _ in range(CLIENTS)]
            for minute in range(1, minutes + 1):
                time.sleep(60)
                p50, p99 = 1_000 * np.percentile(times, [50, 99])
                print(
                    f"minute {minute}: p50 {p50:.1f} ms, p99 {p99:.0f} ms, workers {megabytes(process.pid)} MB",
                    flush=True,
                )
                times.clear()
        for client in clients:
            client.result()
    print(f"{versions.total():,} visits on {len(versions)} versions; errors: {dict(errors) or 'none'}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        soak(Path(shutil.copytree(sys.argv[1], Path(scratch, "model"))), int([*sys.argv, 10][2]))
