"""One version of a model, kept up to date with the live logs."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from pathlib import Path
from threading import RLock

from slatewise.core.arrays import nested, within
from slatewise.core.files import discard, replacing
from slatewise.core.settings import Value
from slatewise.data.journal import Journal
from slatewise.data.live import Event
from slatewise.data.served import Served
from slatewise.features import checkpoint
from slatewise.features.superseded import still_news
from slatewise.features.updates import apply
from slatewise.funnel import directory, feedback, intake
from slatewise.funnel.answering import answer
from slatewise.funnel.arms import Arms
from slatewise.funnel.directory import Trial
from slatewise.funnel.feeds import Ask
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trained import Trained


class Live:
    def __init__(self, trained: Trained, journal: Journal, served: Served, trial: Trial | None = None) -> None:
        self.trained, self.journal, self.served = trained, journal, served
        self.funnel, self.past, self.reading = trained.funnel(), trained.past(), trained.reading
        self.arms = Arms.of_versions(trial.name, trial.share, self.funnel) if trial else trained.arms()
        self.position, pages = trained.covered(journal)  # in the journal: how far `past` has read
        if "covers" in trained.about and trained.about["covers"][0] != journal.identity:
            self.past.tables_until = self.past.trained_until  # this journal may hold copies of what it was trained on
        self.past.responses = trained.responses()
        follows = any(funnel.layout and funnel.layout.follows_clicks for funnel in self.funnels)
        self._follower = feedback.Follower(self.past, served, self.arms.experiment, pages) if follows else None
        self._lock = RLock()
        self._valued = lru_cache(32)(lambda arm, value: self.funnel_of(arm).revalued(json.loads(value), self.past))
        if trained.folder and (saved := directory.checkpoint_of(trained.folder)):
            self._restore(saved)

    @property
    def funnels(self) -> list[Funnel]:
        return [self.funnel, *(funnel for funnel in self.arms.funnels.values() if funnel is not self.funnel)]

    def funnel_of(self, arm: str, value: Value | None = None) -> Funnel:
        """Under a request's value, if it has one. An arm that does without the ranker has nothing to weigh."""
        funnel = self.arms.funnels.get(arm, self.funnel)
        if value is None or (any(other.ranks for other in self.funnels) and not funnel.ranks):
            return funnel
        return self._valued(arm, json.dumps(value))

    def catch_up(self) -> None:
        """Take in what any process has added to the logs."""
        with self._lock:
            for last, numbered in self.journal.after(self.position):
                self.position, entries = last, list(numbered.values())
                apply(self.past, still_news(self.past, entries))
                self._follow(entry.body["user"] for entry in reversed(entries) if entry.kind == "event")
                if self._follower:
                    self._follower.count_clicks(entries)
            if self._follower:
                self._follower.count_displays()

    def _follow(self, users: Iterable[str]) -> None:
        by_arm = defaultdict(list)
        for user in dict.fromkeys(users):
            by_arm[self.arms.of(user)].append(user)
        for arm, own in by_arm.items():
            if ranker := self.funnel_of(arm).ranker:
                ranker.follow(self.past, self.past.users.codes(own))

    def warm_up(self) -> None:
        """Load or compile all that a request runs, with a visitor on a scratch copy of the model."""
        self.catch_up()
        past = self.trained.past()
        visit = [Event(user="visitor", item=item) for item in past.items.decode(past.events.base["item"][-2:])]
        apply(past, intake.event_entries(visit, past, {}))
        queries = [None, *past.queries.names[:1], "anything"]
        for funnel, known, query in product(self.funnels, (past, self.past), queries):
            answer([Ask(user="visitor", query=query)], funnel, known, self.trained.version)

    def save_checkpoint(self, folder: Path) -> None:
        """Store what the logs have added, with its indexes, in the version's folder."""
        self.catch_up()
        checkpoint.merge_live(self.past)
        for funnel in self.funnels:
            funnel.try_out(self.past)
        added, arrays = checkpoint.additions(self.past, self.trained.about["past"])
        about = {"journal": self.journal.identity, "position": self.position, "past": added}
        about["follower"] = self._follower.marks() if self._follower else None
        earlier = list(folder.glob(f"{directory.CHECKPOINT}*"))
        with replacing(folder / f"{directory.CHECKPOINT}{directory.new_version()}-{self.position}") as draft:
            draft.mkdir()
            directory.write_version(draft, about, nested("past", arrays))
        for old in earlier:
            discard(old)

    def _restore(self, folder: Path) -> None:
        try:
            about, arrays = directory.read_version(folder)
        except (OSError, ValueError, TypeError):  # it was replaced just now, or is damaged. The logs hold it all.
            return
        if about["journal"] == self.journal.identity and about["position"] <= self.journal.last:
            checkpoint.restore(self.past, about["past"], within("past", arrays))
            self.position = about["position"]
            if self._follower:
                self._follower.go_on_from(*about["follower"])
