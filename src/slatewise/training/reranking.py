"""What the re-rankers that learn are taught on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from slatewise.core.arrays import Ints, run_starts
from slatewise.core.batches import in_batches
from slatewise.core.candidates import Candidates
from slatewise.core.errors import InputError
from slatewise.core.stages import Arranger
from slatewise.core.units import ALWAYS, DAY
from slatewise.features.computing import Group, compute
from slatewise.features.context import Context
from slatewise.features.labels import Outcomes
from slatewise.features.table import Examples, FeatureTable
from slatewise.features.windows import Window
from slatewise.funnel.listwise import Listwise, SlateQ, Taught, is_taking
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
        learned = slateq(stage, lesson.only(WITHOUT_RECALL), _episodes(study, stage, ranker, final))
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


def _episodes(study: Study, stage: SlateQ, ranker: Ranker, final: bool) -> Episodes:
    """Every page of as many users as the effort allows."""
    if not study.task.impressions:
        raise InputError("slateq needs impressions, of which some led to nothing. Add those to the log.")
    if not any(taking := list(map(is_taking, ranker.value))):
        raise InputError("slateq needs a label that says whether an item was taken, such as a click. Add one.")
    end, random = study.windows[-1].end if final else study.windows[-1].start, np.random.default_rng(study.course.seed)
    logged, past, explores = study.logged(end), study.past.until(end), stage.learning == "q-learning"
    pages = logged.between(Window(ALWAYS, end))
    kept = random.random(len(past.users)) < study.budget.impressions / (1 + explores) / len(pages.items)
    kept[pages.requests.users[0]] = True
    rows = np.flatnonzero(kept[pages.requests.users])
    pages = pages.take(rows[pages.requests.users[rows].argsort(kind="stable")])
    answers = logged.answers(pages)[0]
    offered = own = Candidates(*pages.items.sparse)
    if explores:
        rivals = own.of_requests(_like_pages(pages, random))
        rivals = rivals.where(past.on_offer(rivals.items, pages.requests.times[rivals.owners]))
        offered = own.followed_by(rivals)

    def features_of(some: Ints) -> FeatureTable:
        return compute(Context(past, pages.requests.take(some)), offered.of_requests(some), study.course.untaught.plan)

    features = FeatureTable.joined(in_batches(features_of, len(pages), study.progress, "Replaying pages"))
    shown = offered.places < own.lengths[offered.owners]

    labels, times = np.zeros((len(shown), len(taking)), np.float32), pages.requests.times
    labels[shown], chances = answers, ranker.chances(features)
    expected = chances[:, taking].max(axis=1), ranker.worth_in(features, chances)
    rewards = np.bincount(offered.owners, ranker.worth_in(features, labels) * labels.any(axis=1), len(pages))
    last = min(end, int(times.max()))
    wait = min(DAY * np.log(FADED) / np.log(stage.discount) if stage.discount else 0, (last - times.min()) / 3)
    users, known = pages.requests.users, times <= last - wait
    taken, features = np.asarray(labels[:, taking].any(axis=1)), features.only(WITHOUT_RECALL)
    return Episodes(features, shown, taken, *expected, rewards.astype(np.float64), users, times / DAY, known)


def _like_pages(pages: Outcomes, random: np.random.Generator) -> Ints:
    """For each page another at random, with the same query where there is one."""
    queries = np.unique(np.asarray(pages.requests.queries).astype(str), return_inverse=True)[1]
    order, others = np.lexsort([random.random(len(queries)), queries]), np.empty(len(queries), np.int64)
    others[order] = np.where(run_starts(queries[order]), order, np.roll(order, 1))
    return others
