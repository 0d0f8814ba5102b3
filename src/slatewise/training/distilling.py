"""What a pre-ranker learns from: the ranker's opinion of whole longlists."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from slatewise.core.arrays import Array, Floats
from slatewise.core.candidates import Candidates
from slatewise.core.progress import Progress
from slatewise.core.ragged import Sparse, owners_of, places_of
from slatewise.core.requests import Requests
from slatewise.features.computing import FAVOURITES, Group, compute
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import Examples, FeatureTable
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.rank.ranker import Lesson, Ranker
from slatewise.rank.student import Tuition
from slatewise.training.backtest import Backtest
from slatewise.training.consistency import BATCH
from slatewise.training.timing import lone_requests, milliseconds

HALVED_AT = 30  # the place under the ranker's value at which a candidate counts half
LEAST_SAY = 0.1  # of a label in the loss, against the one that moves the value most, so that the value can change
TAIL = 3  # beyond the shortlist, one candidate in this many is kept


def tuition(funnel: Funnel, backtest: Backtest, requests: int, seed: int, progress: Progress) -> Tuition:
    teacher, outcomes = funnel.ranker, backtest.choices.with_strangers().first(requests)
    assert teacher
    learning, held_out = np.split(np.arange(len(outcomes)), [len(outcomes) - max(len(outcomes) // 8, 1)])

    asked = lone_requests(backtest, outcomes, lambda context: funnel.longlisted(context, 1, Trace()))
    everything = teacher.plan.with_only([*get_args(Group), FAVOURITES])

    def judged(context: Context, _: Outcomes) -> Examples:
        features = compute(context, funnel.longlisted(context, 1, Trace()), everything)
        logits = teacher.calibrated_logits(features).astype(np.float32)
        places = _places(features, teacher.worth_in(features, teacher.expected(logits)))
        in_tail, lots = places >= funnel.shortlist, np.random.default_rng(len(places)).integers(TAIL, size=len(places))
        weights = np.where(in_tail, TAIL, 1) * HALVED_AT / (HALVED_AT + places)
        return Examples(features, logits, weights[:, None].astype(np.float32)).where(~in_tail | (lots == 0))

    examples, validation = (
        Examples.joined(backtest.each(outcomes.take(rows), judged, progress, "Asking the ranker", BATCH))
        for rows in (learning, held_out)
    )
    says = _says(teacher, validation)
    examples, validation = (replace(each, weights=each.counts * says) for each in (examples, validation))

    def cost(student: Ranker | FeaturePlan) -> float:
        work = student.score if isinstance(student, Ranker) else partial(compute, plan=student)
        ours, theirs = milliseconds([work, teacher.score], asked)
        return ours / theirs

    def catalogue(plan: FeaturePlan) -> FeatureTable:
        past = backtest.during
        items = Sparse.from_rows([past.catalogue()])
        stranger = Requests(np.full(1, -1, np.int32), np.full(1, past.now))
        return compute(Context(past, stranger), Candidates(*items), plan)

    lesson = Lesson(examples, validation, teacher.plan, teacher.value, seed=seed, progress=progress)
    return Tuition(lesson, teacher, catalogue, cost)


def _places(features: FeatureTable, worth: Array) -> Array:
    places = np.empty(len(worth), np.int64)
    places[np.lexsort([-worth, owners_of(features.offsets)])] = places_of(features.offsets)
    return places


def _says(teacher: Ranker, examples: Examples) -> Floats:
    """For each label, how far a small error in its logit moves the value."""

    def worth(change: Array | float) -> Array:
        return teacher.worth_in(examples.features, teacher.expected(examples.labels + change))

    changes = 0.1 * np.eye(len(teacher.value))
    moved = np.array([(examples.counts[:, 0] * np.abs(worth(change) - worth(0))).sum() for change in changes])
    return np.asarray(np.maximum(moved / (moved.max() or 1), LEAST_SAY), np.float32)
