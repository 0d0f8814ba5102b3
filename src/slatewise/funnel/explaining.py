"""One request's trace, told to a person: why each item is on the page, and where any other was lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slatewise.core.arrays import Codes, lookup
from slatewise.core.candidates import Candidates
from slatewise.core.ragged import Sparse
from slatewise.features.computing import compute
from slatewise.features.context import Context
from slatewise.funnel import calls
from slatewise.funnel.filters import Available, NotExcluded
from slatewise.funnel.gathering import ALWAYS_ON, FALLBACK, UNMATCHED
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import Trace
from slatewise.page.placing import MARKS
from slatewise.rank.influence import reasons

MOST_REASONS = 3
SLIGHT = 0.02  # of an item's score: a smaller effect is no reason
REFUSALS = {
    Available.name: "It is hidden, or not on offer yet.",
    NotExcluded.name: "The request excludes it, or the user disliked it, or has had it and repeats are off.",
}


@dataclass(frozen=True)
class Story:
    """Of a context with one request, which has been down the funnel."""

    funnel: Funnel
    context: Context
    trace: Trace

    def told(self, named: Sequence[str]) -> dict[str, Any]:
        trace, names = self.trace, self.context.past.items
        shown = trace.stages["shown"]

        def columns(row: int) -> dict[str, float]:
            return {name: float(column[row]) for name, column in shown.columns.items() if np.isfinite(column[row])}

        items = names.decode(shown.items)
        return {
            "channels": {name: len(found) for name, found in trace.channels.items()},
            "stages": {name: len(left) for name, left in trace.stages.items()},
            "dropped": {name: int(mask.sum()) for name, mask in trace.dropped.items()},
            "milliseconds": {name: round(1_000 * seconds, 3) for name, seconds in trace.seconds.items()},
            "items": {item: columns(row) for row, item in enumerate(items)},
            "reasons": dict(zip(items, self._reasons(shown), strict=True)),
            "fates": {name: dict(zip(("stage", "why"), self._fate(names.code(name)), strict=True)) for name in named},
        }

    def _reasons(self, shown: Candidates) -> list[list[str]]:
        kinds = self._finders(shown), self._occasions(shown), self._ties(shown), self._leanings(shown)
        return [[line for line in lines if line] for lines in zip(*kinds, strict=True)]

    def _finders(self, shown: Candidates) -> list[str]:
        def line(row: int) -> str:
            ranks = {name: shown.columns[f"{name} rank"][row] for name in self.trace.channels}
            found = sorted((rank, name) for name, rank in ranks.items() if np.isfinite(rank))
            if marks := [mark for mark in MARKS if f"{mark} rank" in shown.columns and _has(shown, mark, row)]:
                return f"Placed as: {', '.join(marks)}."
            if [name for _, name in found] == [FALLBACK]:
                return "It is popular, and the channels found too little else."
            return "Found by " + ", ".join(f"{name} (#{rank:.0f})" for rank, name in found) + "."

        return list(map(line, range(len(shown))))

    def _occasions(self, shown: Candidates) -> list[str]:
        history, today = self.context.history, self.context.today[0]

        def line(item: int) -> str:
            if not len(had := np.flatnonzero(history.engaged & (history.items == item))):
                return ""
            ago = f", last {_counted(today - history.days[had[-1]], 'day')} ago" if self.context.past.timed else ""
            return f"The user chose it {_counted(len(had), 'time')}{ago}."

        return list(map(line, shown.items))

    def _ties(self, shown: Candidates) -> list[str]:
        """From the channel that ranks each item highest, of those that can say."""
        ties, best = np.full(len(shown), -1, np.int32), np.full(len(shown), np.inf)
        for source in (source for source in self.funnel.sources if source.title not in self.trace.failed):
            own, ranks = source.ties(self.context, shown.items), shown.columns[f"{source.title} rank"]
            better = (own >= 0) & (ranks < best)
            ties, best = np.where(better, own, ties), np.where(better, ranks, best)
        names = self.context.past.items.names
        return [f"It goes with {names[tie]}, which the user chose." if tie >= 0 else "" for tie in ties]

    def _leanings(self, shown: Candidates) -> list[str]:
        ranker, rivals = self.funnel.ranker, self.trace.ordered
        if not (ranker and rivals and f"p({next(iter(ranker.value))})" in rivals.columns):  # then it had no say
            return [""] * len(shown)
        effects = reasons(ranker, compute(self.context, rivals, ranker.plan))

        def line(row: int) -> str:
            own = sorted(((effect[row], theme) for theme, effect in effects.items()), reverse=True)
            lifts = [theme for effect, theme in own[:MOST_REASONS] if effect > SLIGHT * abs(rivals.scores[row])]
            return f"Ranked up for: {'; '.join(lifts)}." if lifts and row >= 0 else ""

        return list(map(line, shown.positions_in(rivals.sparse)))

    def _fate(self, item: int) -> tuple[str, str]:
        funnel, trace = self.funnel, self.trace
        if item < 0:
            return "catalogue", "Neither the log nor the item table has it."
        if place := _place(trace.stages["shown"].items, item):
            return "shown", f"It is #{place} on the page."
        alone = Candidates(*Sparse.of(np.arange(2), np.array([item])))
        for rule in (rule for rule in (*ALWAYS_ON, *funnel.filters) if not calls.kept(rule, self.context, alone)[0]):
            return "filters", REFUSALS.get(rule.title, f"The {rule.title} filter drops it.")
        if not (place := _place(trace.stages["recalled"].items, item)):
            return "recall", f"No channel has it among its best {funnel.depth}."
        if UNMATCHED in trace.dropped and lookup(trace.dropped[UNMATCHED], np.array(place - 1), False):
            return "filters", "It does not match the query." if trace.searched[0] else REFUSALS[NotExcluded.name]
        blended, preranked = trace.stages["filtered"], trace.stages.get("longlisted")
        if not _place((kept := preranked or trace.stages["shortlisted"]).items, item):
            place = _place(blended.best(len(blended)).items, item)
            return "blend", f"The blend of the channels puts it #{place} of {len(blended)}, and {len(kept)} go on."
        assert trace.ordered is not None
        if not (place := _place(trace.ordered.items, item)):
            judge = funnel.preranker.title if funnel.preranker else "the blend"
            return "pre-ranking", f"It is among the {len(kept)} that {judge} cuts to {len(trace.ordered)}."
        ranked, size = f"It ranks #{place} of {len(trace.ordered)}", len(trace.stages["shown"])
        if place > size:
            return "ranking", f"{ranked}, and the page holds {size}."
        movers = [stage.title for stage in (*funnel.arrangers, funnel.placing) if stage]
        return "arranging", f"{ranked}, and {' or '.join(movers)} gives its slot to another."


def _has(candidates: Candidates, channel: str, row: int) -> bool:
    return bool(np.isfinite(candidates.columns[f"{channel} rank"][row]))


def _place(items: Codes, item: int) -> int:
    """From 1, or 0 if it is not there."""
    return int(np.argmax(np.append(False, items == item)))


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"
