"""Calling a stage of each role. It may be a user's, and compiled loops trust what it gives, so that is checked."""

import numpy as np

from slatewise.core.arrays import Array, Mask
from slatewise.core.candidates import COMPLETE, Candidates
from slatewise.core.ragged import Sparse, grouped
from slatewise.core.stages import Arranger, Filter, Scorer, Source, Stage
from slatewise.features.context import Context
from slatewise.page.composer import Composer


def _each(stage: Stage, values: Array, candidates: Candidates) -> Array:
    if np.shape(values) != (len(candidates),):
        raise ValueError(f"{stage.title} must give one value for each of {len(candidates)} candidates")
    return np.asarray(values)


def recalled(source: Source, context: Context, depth: int) -> Candidates:
    """Each list best first, without unknown items."""
    given = source.recall(context, depth)
    marks = {COMPLETE: _each(source, given.columns[COMPLETE], given) > 0} if COMPLETE in given.columns else {}
    found = Candidates(*Sparse.of(*given.sparse), marks)
    whole = len(found.offsets) == len(context) + 1 and found.offsets[0] == 0 and (found.lengths >= 0).all()
    if not whole or not found.offsets[-1] == len(found) == len(found.scores):
        raise ValueError(f"{source.title} must give one list for each of {len(context)} requests")
    found = found.where((found.items >= 0) & (found.items < len(context.past.items)) & np.isfinite(found.scores))
    rises = np.flatnonzero(found.scores[1:] > found.scores[:-1]) + 1
    in_order = (found.offsets[found.offsets.searchsorted(rises)] == rises).all()
    return found if in_order and found.lengths.max(initial=0) <= depth else found.best(depth)


def kept(rule: Filter, context: Context, candidates: Candidates) -> Mask:
    return _each(rule, rule.keep(context, candidates), candidates).astype(np.bool_)


def scored(scorer: Scorer, context: Context, candidates: Candidates) -> Candidates:
    columns = scorer.score(context, candidates)
    result = candidates.scored({name: _each(scorer, column, candidates) for name, column in columns.items()})
    if not np.isfinite(result.scores).all():
        raise ValueError(f"{scorer.title} gave a score that is not a finite number")
    return result


def arranged(arranger: Arranger, context: Context, candidates: Candidates, k: int) -> Candidates:
    """A row named twice is shown once."""
    if isinstance(arranger, Composer):
        return arranger.lay_out(context, candidates, k)
    rows = np.arange(len(candidates))[np.asarray(arranger.arrange(context, candidates), np.int64)]
    rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
    owners = candidates.owners[rows]
    return candidates.take(grouped(owners, len(context)), rows[owners.argsort(kind="stable")])
