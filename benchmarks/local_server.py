"""A server on loopback, for as long as a benchmark needs it."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from slatewise.core.errors import InputError
from slatewise.simulator.live import OverHttp


@contextmanager
def served(directory: Path, *flags: str, log: IO | int = subprocess.DEVNULL) -> Iterator[tuple[str, subprocess.Popen]]:
    """Yields its address and its process, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, "-m", "slatewise", "serve", directory, f"--port={port}", *flags], stderr=log
    ) as process:
        try:
            while process.poll() is None:
                with suppress(InputError), closing(OverHttp(url)) as server:
                    server.call("GET", "/healthz")
                    break
                time.sleep(0.02)
            yield url, process
        finally:
            process.terminate()
