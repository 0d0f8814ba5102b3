"""Starting the workers."""

import os
import socket
from contextlib import closing
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from slatewise.core.errors import InputError
from slatewise.core.progress import Progress
from slatewise.funnel import recommender
from slatewise.server.app import application
from slatewise.server.guard import is_loopback

DIRECTORY, HOST = "SLATEWISE_DIRECTORY", "SLATEWISE_HOST"  # how `serve` tells its workers


def worker() -> FastAPI:
    """Workers are spawned, not forked, so each opens the model and its journal for itself."""
    model = recommender.open(os.environ[DIRECTORY])
    threadpool_limits(1)
    return application(model, local=is_loopback(os.environ[HOST]))


def serve(directory: Path, host: str, port: int, workers: int, progress: Progress) -> None:
    # Both are tried here first, so that a mistake is one clear error rather than one from every worker.
    with closing(recommender.open(directory)) as model:
        model.check_feeds()
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            port = trial.getsockname()[1]
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port.") from None
    if not is_loopback(host):
        progress.note("Anyone who can reach this address can read feeds and send events. Keep it private.")
    progress.note(f"Serving {directory} at http://{f'[{host}]' if ':' in host else host}:{port}")
    os.environ |= {DIRECTORY: str(directory), HOST: host}
    uvicorn.run(
        f"{__name__}:worker", host=host, port=port, workers=workers, log_level="warning", factory=True, access_log=False
    )
