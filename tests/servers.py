"""A real server process on loopback."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

KEYS = {"SLATEWISE_KEY": "a key for clients", "SLATEWISE_ADMIN_KEY": "a key for the admin"}


@contextmanager
def serving(directory, *flags, **options):
    """Yields a client, whose `process` is the server and whose `output` is its log. The options are Popen's."""
    command = [sys.executable, "-m", "slatewise", "serve", str(directory), "--port", "0", *flags]
    with tempfile.NamedTemporaryFile("r") as output:
        process = subprocess.Popen(command, stderr=output, start_new_session=True, **options)
        try:
            with httpx.Client(base_url=_address(process, output), timeout=60, trust_env=False) as client:
                client.process, client.output = process, Path(output.name)
                yield client
        finally:
            kill(process)


def kill(process):
    """As `kill -9`, for the server and its workers."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _address(process, output):
    deadline = time.monotonic() + 180
    while process.poll() is None and time.monotonic() < deadline:
        output.seek(0)
        if address := re.search(r"http://127\.0\.0\.1:\d+", output.read()):
            with suppress(httpx.TransportError):
                httpx.get(f"{address[0]}/healthz", trust_env=False).raise_for_status()
                return address[0]
        time.sleep(0.05)
    output.seek(0)
    raise AssertionError(f"the server did not start: {output.read()}")


def feed(client, path="recommend", **body):
    return [pick["item"] for pick in client.post(f"/v1/{path}", json=body).raise_for_status().json()["items"]]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
