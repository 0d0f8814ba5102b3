"""Generated examples with planted patterns, for teaching rankers directly."""

from dataclasses import replace
from functools import cache

import logs
import numpy as np

from slatewise.core.ragged import offsets_of, owners_of
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Asked, Examples, FeatureTable
from slatewise.metrics.probabilities import auc
from slatewise.nn.trainer import seeded
from slatewise.rank.ranker import Lesson

EMPTY = dict.fromkeys(["recall", "actions", "item_attributes", "user_attributes", "scene", "groups", "amounts"], ())
PLAN = FeaturePlan(impressions=True, valued=False, history=1, settings=[], **EMPTY)
VALUE = {"crossed": 1.0, "curved": 1.0}


@cache
def past():
    """Short histories of pages, which have no bearing on the labels."""
    pages = logs.mixed_pages(lambda rows: 0.4, pages=200, size=4)
    return logs.past_from(pages, logs.pictured_catalogue(), labels=["click"])


def asked(requests, candidates, random):
    """Some users, items and queries are unknown."""
    known = past()
    users, queries = (random.integers(-1, len(own), requests, np.int32) for own in (known.users, known.queries))
    times = random.integers(known.events.base["time"][0], known.now + 1, requests)
    return Asked(known, users, times, queries, random.integers(-1, len(known.items), candidates, np.int32))


def examples(requests, seed=0):
    """One label follows a cross of two categories, the other a product of two numbers."""
    random = np.random.default_rng(seed)
    offsets = offsets_of(random.integers(1, 8, requests))
    owners, count = owners_of(offsets), offsets[-1]
    scene, kind = random.integers(0, 4, requests, np.int32), random.integers(0, 4, count, np.int32)
    x, y = random.normal(size=requests).astype(np.float32), random.normal(size=count).astype(np.float32)
    noise = random.choice(np.array([np.nan, np.inf, 1e30, 0, 1], np.float32), count)
    chances = np.where(np.stack([scene[owners] == kind, x[owners] * y > 0], axis=1), 0.9, 0.1)
    table = FeatureTable(offsets, {"scene.tab": scene, "x": x}, {"kind": kind, "y": y, "noise": noise})
    table = replace(table, asked=asked(requests, count, random))
    return Examples(table, (random.random((count, 2)) < chances).astype(np.float32))


def lesson(seed=0):
    return Lesson(examples(2_000), examples(300, seed=1), PLAN, VALUE, seed=seed)


def taught(learner, seed=0):
    return learner.learn(lesson(seed))[0]


def aucs(ranker):
    held_out = examples(1_000, seed=2)
    return [auc(*pair) for pair in zip(ranker.logits(held_out.features).T, held_out.labels.T, strict=True)]


def prepared(preset):
    """An untrained trainer, its encoder and its data."""
    with seeded(0) as random:
        return preset.prepared(Lesson(examples(500), None, PLAN, VALUE), random)


def predictions(preset, given, held_out):
    """Logits, with no time spent on an export."""
    trainer, encoder, _ = preset.settled(given).taught(given)
    return trainer.predict(encoder.encode(held_out.features))


def rows(candidate, labels, **more):
    """Examples in which each row is a request of its own."""
    labels = np.asarray(labels, np.float32).reshape(len(labels), -1)
    columns = {name: own.astype(np.int32 if own.dtype.kind == "i" else np.float32) for name, own in candidate.items()}
    return Examples(FeatureTable(np.arange(len(labels) + 1), {}, columns), labels, **more)
