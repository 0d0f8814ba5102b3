"""What the re-rankers that learn are taught on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from slatewise.core.arrays import Array, Ints, run_starts
from slatewise.core.batches import in_batches
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError
from slatewise.core.stages import Arranger
from slatewise.core.units import ALWAYS, DAY
from slatewise.data.names import Meaning, meaning
from slatewise.features.computing import Group, compute
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.table import Examples, FeatureTable
from slatewise.features.windows import Window
from slatewise.funnel.listwise import Listwise, SlateQ, Taught
from slatewise.models.listwise import listwise
from slatewise.models.slateq import Episodes, slateq
from slatewise.rank.ranker import Lesson, Ranker
from slatewise.training.study import Study

FADED = 0.2  # a user has left if they stay away until a reward would be worth this much
WITHOUT_RECALL = [group for group in get_args(Group) if group != "recall"]


def taught(study: Study, arrangers: Sequence[Arranger], ranker: Ranker | None, final: bool) -> list[Arranger]:
    """`ranker` learnt from the earlier windows alone. Unless they are `final`, lessons end before the test window."""
    return [_taught(study, own, ranker, final) if isinstance(own, Taught) else own for own in arrangers]


def _taught(study: Study, stage: Taught, ranker: Ranker | None, final: bool) -> Taught:
    assert ranker
    course, earlier = study.course, Examples.joined([replay.lessons for replay in study.earlier])
    units = ranker.units or ()
    lesson = Lesson(earlier.as_odds(units), study.held_out.lessons.as_odds(units), course.untaught.plan, ranker.value)
    lesson = replace(lesson, seed=course.seed, progress=study.progress)
    if isinstance(stage, SlateQ):
        learned = slateq(stage, lesson := lesson.only(WITHOUT_RECALL), _episodes(study, stage, lesson, ranker, final))
    else:
        assert isinstance(stage, Listwise)
        later = Examples.joined([study.held_out.lessons, *([study.latest.lessons] if final else ())])
        features = later.features
        scores, gains = (ranker.worth_in(features, own) for own in (ranker.chances(features), later.labels))
        gains = gains / (gains[gains > 0].mean() if (gains > 0).any() else 1)
        learned = listwise(stage, lesson, later if course.slots else replace(later, slots=None), scores, gains)
    if not learned:
        mend = "Bring a log whose pages hold several impressions, with a request_id"
        raise InputError(f"{stage.title} found no list of two items or more with a click to learn from. {mend}.")
    return stage.changed(learned=learned)


def _episodes(study: Study, stage: SlateQ, lesson: Lesson, ranker: Ranker, final: bool) -> Episodes:
    """Every page of as many users as the effort allows."""
    if not study.task.impressions:
        raise InputError("slateq needs impressions, of which some led to nothing. Add those to the log.")
    end, random = study.windows[-1].end if final else study.windows[-1].start, np.random.default_rng(lesson.seed)
    logged, past, explores = study.logged(end), study.past.until(end), stage.learning == "q-learning"
    pages = logged.between(Window(ALWAYS, end))
    kept = random.random(len(past.users)) < study.budget.impressions / (1 + explores) / len(pages.items)
    kept[pages.requests.users[0]] = True
    rows = np.flatnonzero(kept[pages.requests.users])
    pages = pages.take(rows[pages.requests.users[rows].argsort(kind="stable")])
    labels, _, slots = logged.answers(pages)
    offered = own = Candidates(*pages.items.sparse)
    if explores:
        rivals = own.of_requests(_like_pages(pages, random))
        rivals = rivals.where(past.on_offer(rivals.items, pages.requests.times[rivals.owners]))
        offered = own.followed_by(rivals)

    def features_of(some: Ints) -> FeatureTable:
        return compute(Context(past, pages.requests.take(some)), offered.of_requests(some), lesson.plan)

    features = FeatureTable.joined(in_batches(features_of, len(pages), study.progress, "Replaying pages"))
    shown = offered.places < own.lengths[offered.owners]

    def spread(values: Array) -> Array:
        everywhere = np.zeros((len(shown), *values.shape[1:]), values.dtype)
        everywhere[shown] = values
        return everywhere

    labels, times = spread(labels), pages.requests.times
    taken = labels[:, [meaning(label) == Meaning.WANTED for label in ranker.value]].any(axis=1)
    rewards = np.bincount(offered.owners, ranker.worth_in(features, labels) * labels.any(axis=1), len(pages))
    last = min(end, int(times.max()))
    wait = min(DAY * np.log(FADED) / np.log(stage.discount) if stage.discount else 0, (last - times.min()) / 3)
    users, known = pages.requests.users, times <= last - wait
    return Episodes(
        features, shown, np.asarray(taken), spread(slots), rewards.astype(np.float64), users, times / DAY, known
    )


def _like_pages(pages: Outcomes, random: np.random.Generator) -> Ints:
    """For each page another at random, with the same query where there is one."""
    queries = np.unique(np.asarray(pages.requests.queries).astype(str), return_inverse=True)[1]
    order, others = np.lexsort([random.random(len(queries)), queries]), np.empty(len(queries), np.int64)
    others[order] = np.where(run_starts(queries[order]), order, np.roll(order, 1))
    return others
