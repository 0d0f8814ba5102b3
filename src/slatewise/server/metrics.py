"""Prometheus metrics. Where workers share a folder for them, any one reports the sum of all."""

import os
from datetime import UTC, datetime
from time import perf_counter
from types import SimpleNamespace

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slatewise.funnel.answering import OVERLOADED, Answers
from slatewise.funnel.directory import made_at
from slatewise.funnel.recommender import Recommender, is_fallback

SECONDS = (0.0001, 0.0003, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, "slatewise", registry=self._registry)

        def histogram(name: str, about: str, *labels: str) -> Histogram:
            return Histogram(name, about, labels, "slatewise", registry=self._registry, buckets=SECONDS)

        self.requests = histogram("request_seconds", "From arrival to reply", "path", "status")
        self._stages = histogram("stage_seconds", "A stage's time for one batch of requests", "stage")
        self._candidates = counter("candidates", "Found by a channel, or left after a stage", "stage")
        self._failures = counter("stage_failures", "Batches that went on without a stage", "stage")
        self._feeds = counter("feeds", "Lists served")
        self._fallbacks = counter("fallbacks", "Lists for a cold user, with no match, or filled by popularity")
        self._hurried = counter("hurried", "Lists served without the ranker, under overload")

    def watch(self, answers: Answers) -> None:
        trace = answers.trace
        for stage, seconds in trace.seconds.items():
            self._stages.labels(stage).observe(seconds)
        for stage, found in (trace.channels | trace.stages).items():
            self._candidates.labels(stage).inc(len(found))
        for stage in trace.failed:
            self._failures.labels(stage).inc()
        self._feeds.inc(len(answers.feeds))
        self._fallbacks.inc(sum(map(is_fallback, answers.feeds)))
        self._hurried.inc(sum(OVERLOADED in feed.notes for feed in answers.feeds))

    def text(self, model: Recommender) -> bytes:
        version = model.trained.version
        age = GaugeMetricFamily("slatewise_model_age_seconds", "Since it was made", labels=["version"])
        age.add_metric([version], (datetime.now(UTC) - made_at(version)).total_seconds())
        events = GaugeMetricFamily("slatewise_live_events", "Accepted so far", model.journal.noted("events"))
        counted = MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else self._registry
        families = [*counted.collect(), age, events]
        return generate_latest(SimpleNamespace(collect=lambda: families))


class Timed:
    """Paths are counted by their route, so that neither ids nor strays become labels."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            if scope["type"] == "http":
                path = getattr(scope.get("route"), "path", "other")
                self.metrics.requests.labels(path, status).observe(perf_counter() - started)
