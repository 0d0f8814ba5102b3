"""Starting the workers."""

import json
import logging
import os
import signal
import socket
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from slatewise.core.errors import InputError
from slatewise.core.progress import Progress
from slatewise.funnel import recommender
from slatewise.server.chores import Chores
from slatewise.server.following import Current, state_of
from slatewise.server.guard import Keys

DIRECTORY, HOST = "SLATEWISE_DIRECTORY", "SLATEWISE_HOST"  # how `serve` tells its workers
CONNECTIONS = 2_000  # of a worker
GRACE = 20  # seconds for the requests in hand, once it is told to stop


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.fromtimestamp(record.created, UTC).isoformat(), "level": record.levelname.lower()}
        line |= {"process": str(record.process), "message": record.getMessage()}
        return json.dumps(line | ({"error": self.formatException(record.exc_info)} if record.exc_info else {}))


LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{__name__}.JsonLines"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"slatewise": {"level": "INFO"}},
}


def worker() -> FastAPI:
    """Workers are spawned, not forked, so each opens the model and its logs for itself."""
    from slatewise.server.app import application  # only now, as prometheus_client reads the environment on import

    state = state_of(root := Path(os.environ[DIRECTORY]))
    model = recommender.open(root)
    threadpool_limits(1)
    return application(Current(model, root, state), Keys.for_host(os.environ[HOST]))


def serve(directory: Path, host: str, port: int, workers: int, retrain_hours: float | None, progress: Progress) -> None:
    # These are tried here first, so that a mistake is one clear error rather than one from every worker.
    Keys.for_host(host)
    with closing(recommender.open(directory)) as model:
        model.check_feeds()
    del model
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            port = trial.getsockname()[1]
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port.") from None
    progress.note(f"Serving {directory}, with a console, at http://{f'[{host}]' if ':' in host else host}:{port}")
    # uvicorn ends by raising again the signal that stopped it, and the clean-up below must still run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with TemporaryDirectory() as counters, closing(Chores(directory, retrain_hours)) as chores:
        os.environ |= {DIRECTORY: str(directory), HOST: host, "PROMETHEUS_MULTIPROC_DIR": counters}
        chores.start()
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            limit_concurrency=CONNECTIONS,
            timeout_graceful_shutdown=GRACE,
            timeout_worker_healthcheck=60,  # a worker that is busy is not dead
            log_config=LOGGING,
            access_log=False,
        )
