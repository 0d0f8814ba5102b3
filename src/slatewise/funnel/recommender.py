"""The model that users hold."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import product
from os import PathLike
from pathlib import Path
from random import Random
from threading import RLock
from typing import Any, Literal

import apsw
import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from slatewise.core.errors import InputError, invalid
from slatewise.core.progress import SILENT, Progress
from slatewise.core.settings import Value
from slatewise.data.journal import Entry, Journal
from slatewise.data.live import Event, ItemChange, UserChange
from slatewise.data.reading import Source, read_table
from slatewise.data.served import Served
from slatewise.data.table import Table
from slatewise.features.superseded import still_news
from slatewise.features.updates import apply
from slatewise.funnel import bulk, directory, feedback, intake
from slatewise.funnel.answering import COLD, NO_MATCH, answer
from slatewise.funnel.feeds import Ask, Feed
from slatewise.funnel.gathering import FALLBACK
from slatewise.funnel.runner import Funnel
from slatewise.funnel.trace import log
from slatewise.funnel.trained import Trained

Kind = Literal["event", "item", "user"]
_BODIES: dict[Kind, TypeAdapter[Any]] = {
    "event": TypeAdapter(list[Event]),
    "item": TypeAdapter(list[ItemChange]),
    "user": TypeAdapter(list[UserChange]),
}


class Recommender:
    """A trained funnel, and all that has happened since it was trained. Threads may share one."""

    def __init__(
        self, trained: Trained, journal: Journal | None = None, served: Served | None = None, seed: int | None = None
    ) -> None:
        self.trained, self.journal, self.served = trained, journal or Journal(), served or Served()
        self.funnel, self.arms = trained.funnel(), trained.arms()
        self.past, self.reading = trained.past(), trained.reading
        self.position = 0  # in the journal: how far `past` has read
        follows = any(funnel.layout and funnel.layout.follows_clicks for funnel in self._funnels)
        self._follower = feedback.Follower(self.past, self.served, self.arms.experiment) if follows else None
        self._random = Random(seed)
        self._counts: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._lock = RLock()
        self._valued = lru_cache(32)(lambda arm, value: self._funnel_of(arm).revalued(json.loads(value), self.past))

    def _funnel_of(self, arm: str, value: Value | None = None) -> Funnel:
        """Under a request's value, if it has one. An arm that does without the ranker has nothing to weigh."""
        funnel = self.arms.funnels.get(arm, self.funnel)
        if value is None or (any(other.ranks for other in self._funnels) and not funnel.ranks):
            return funnel
        return self._valued(arm, json.dumps(value))

    @property
    def has_feeds(self) -> bool:
        """If not, it can only score rows."""
        return not (self.funnel.ranker and self.funnel.ranker.plan.rows)

    def check_feeds(self) -> None:
        if not self.has_feeds:
            mend = "Use it to score rows, or train on a log with a user and an item column"
            raise InputError(f"This model learnt from rows with no user or item, so it has no feeds. {mend}.")

    def revalued(self, value: Value) -> "Recommender":
        """The same model with another value, and the same live events. Save it to publish it."""
        self.check_feeds()
        return Recommender(self.trained.revalued(_ask(value=value).value or {}), self.journal, self.served)

    @property
    def _funnels(self) -> list[Funnel]:
        return [self.funnel, *self.arms.funnels.values()]

    @property
    def report(self) -> dict[str, Any]:
        """The content of report.json."""
        return dict(json.loads(self.trained.documents["report.json"]))

    def recommend(self, user: str | int | None = None, k: int = 10, **options: Any) -> Feed:
        """A user's feed. The options are `query`, `context`, `filter`, `value`, `exclude`, `cursor` and `explain`."""
        return self.answer([_ask(user=user, k=k, **options)])[0]

    def answer(self, asks: Sequence[Ask]) -> list[Feed]:
        """Answer each request from its user's arm, and log the pages. Like requests go down the funnel together."""
        self.check_feeds()
        batches = defaultdict(list)
        for row, ask in enumerate(asks):
            batches[self.arms.of(ask.user), ask.k, repr((ask.filter, ask.value)), row if ask.explain else -1].append(
                row
            )
        feeds: dict[int, Feed] = {}
        with self._lock:
            self.catch_up()
            for (arm, *_), rows in batches.items():
                feeds.update(zip(rows, self._serve([asks[row] for row in rows], arm), strict=True))
        return [feeds[row] for row in range(len(asks))]

    def _serve(self, asks: list[Ask], arm: str) -> list[Feed]:
        funnel, seed = self._funnel_of(arm, asks[0].value), self._random.getrandbits(64)
        answers = answer(asks, funnel, self.past, self.trained.version, arm, seed)
        self._failures.update(answers.failed)
        self._counts["requests"] += len(asks)
        self._counts["fallbacks"] += sum(
            not {FALLBACK, COLD, NO_MATCH}.isdisjoint(feed.notes) for feed in answers.feeds
        )
        pages = [
            feedback.page_of(ask, feed, details, self.arms.experiment, self.position, self.past.now)
            for ask, feed, details in zip(asks, answers.feeds, answers.details, strict=True)
        ]
        try:
            self.served.append(pages)
        except apsw.Error:  # a full disk must not stop the feeds
            log.exception("Served pages could not be logged")
            self._failures["page log"] += len(asks)
        return answers.feeds

    def explain(self, user: str | int | None, items: Sequence[str | int] = (), k: int = 10, **options: Any) -> Feed:
        """The feed that `recommend` would give with `explain`, but not logged as a page that was served."""
        self.check_feeds()
        ask = _ask(user=user, k=k, explain=([items] if isinstance(items, str) else list(items)) or True, **options)
        with self._lock:
            self.catch_up()
            funnel = self._funnel_of(arm := self.arms.of(ask.user), ask.value)
            return answer([ask], funnel, self.past, self.trained.version, arm, served=False).feeds[0]

    def recommend_for(
        self,
        users: Source | Sequence[str | int],
        k: int = 10,
        *,
        query: str | None = None,
        encoding: str | None = None,
        progress: Progress = SILENT,
    ) -> Any:
        """Feeds for a list of users, or a table with a user column: an Arrow table of user, item, rank, score."""
        self.check_feeds()
        ask = _ask(k=k, query=query)
        if isinstance(users, list | tuple | set) or len(getattr(users, "shape", ())) == 1:
            users = pa.table({"user": pa.array([_ask(user=user).user for user in users], pa.string())})
        table = self._read(users, "users", encoding)
        with self._lock:
            self.catch_up()
            return bulk.feeds(table, ask.k, ask.query, self.funnel, self.arms, self.past, self.reading, progress)

    def score(self, rows: Source, *, encoding: str | None = None, progress: Progress = SILENT) -> Any:
        """For a table of user, item and optionally time, query and context, an Arrow table of each label's chance."""
        table = self._read(rows, "rows", encoding)
        with self._lock:
            self.catch_up()
            return bulk.chances(table, self.funnel, self.past, self.reading, progress)

    def _read(self, source: Source, title: str, encoding: str | None) -> Table:
        reading = self.reading
        headings = [name for names in reading.columns.values() for name in names if name]
        return read_table(source, title, encoding or reading.encoding, headings, whole=True)

    def observe(self, user: str | int, item: str | int, action: str | None = None, **details: Any) -> None:
        """Record an event; the next call knows it. Details are `time`, `value`, `id`, `request_id` and so on."""
        self.observe_many([{"user": user, "item": item, "action": action, **details}])

    def observe_many(self, events: Iterable[Mapping[str, Any]]) -> int:
        """Record events, all or none. Returns how many were not repeats of an earlier `id`."""
        return self._record("event", events)

    def update_items(self, items: Iterable[Mapping[str, Any]]) -> int:
        """Add items or change their attributes, as in `[{"item": "a", "price": 3, "hidden": False}]`."""
        return self._record("item", items)

    def update_users(self, users: Iterable[Mapping[str, Any]]) -> int:
        return self._record("user", users)

    def _record(self, kind: Kind, bodies: Iterable[Mapping[str, Any]]) -> int:
        try:
            checked = _BODIES[kind].validate_python(list(bodies))
        except ValidationError as error:
            raise invalid(f"{kind.capitalize()}s", error) from None
        return self.journal.append([self.entries(kind, checked)])[0]

    def entries(self, kind: Kind, bodies: Sequence[Any]) -> list[Entry]:
        """Validated bodies, checked against this model and ready for the journal."""
        with self._lock:
            self.catch_up()
            if kind != "event":
                return intake.change_entries(bodies, kind, self.past)
            entries = intake.event_entries(bodies, self.past, self.reading.actions)
        feedback.attribute((entry.body for entry in entries), self.served)
        return entries

    def catch_up(self) -> None:
        """Take in what any process has added to the journal."""
        with self._lock:
            self.position, entries = self.journal.after(self.position)
            apply(self.past, still_news(self.past, entries))
            users = [entry.body["user"] for entry in entries if entry.kind == "event"]
            self._follow(reversed(users))
            if self._follower:
                self._follower.catch_up(entries)
            self._counts["live_events"] += len(users)

    def _follow(self, users: Iterable[str]) -> None:
        by_arm = defaultdict(list)
        for user in dict.fromkeys(users):
            by_arm[self.arms.of(user)].append(user)
        for arm, own in by_arm.items():
            if ranker := self._funnel_of(arm).ranker:
                ranker.follow(self.past, self.past.users.codes(own))

    def warm_up(self) -> None:
        """Load or compile all that a request runs, with a visitor on a scratch copy of the model."""
        self.catch_up()
        past = self.trained.past()
        visit = [Event(user="visitor", item=item) for item in past.items.decode(past.events.base["item"][-2:])]
        apply(past, intake.event_entries(visit, past, {}))
        queries = [None, *past.queries.names[:1], "anything"]
        for funnel, known, query in product(self._funnels, (past, self.past), queries):
            answer([Ask(user="visitor", query=query)], funnel, known, self.trained.version)

    def stats(self) -> dict[str, Any]:
        """What the model knows. Requests, fallbacks and failures are this process's own."""
        with self._lock:
            self.catch_up()
            counts, unread = self._counts, sum(len(own.unread) for own in self.past.vectors.values())
            return {
                "model": self.trained.version,
                "live_events": counts["live_events"],
                "users": len(self.past.users),
                "items": len(self.past.items),
                "requests": counts["requests"],
                "fallback_share": counts["fallbacks"] / max(counts["requests"], 1),
                "failures": dict(self._failures + Counter({"unreadable images": unread})),
            }

    def save(self, path: str | PathLike[str]) -> None:
        """Publish as the current version of a model directory. Live events there and here are all kept."""
        root = Path(path)

        def write(folder: Path) -> None:
            self.trained.write(folder)
            draft = Recommender(Trained.read(folder))
            for funnel in draft._funnels:
                funnel.try_out(draft.past)

        directory.add_version(root, self.trained.version, write)
        journal, served = directory.open_logs(root)
        with closing(journal), closing(served):
            journal.append([self.journal.after(0)[1]])
            for _, pages in self.served.after(0):
                served.append(pages)
        directory.make_current(root, self.trained.version)

    def close(self) -> None:
        self.journal.close()
        self.served.close()


def _ask(**values: Any) -> Ask:
    try:
        return Ask(**values)
    except ValidationError as error:
        raise invalid("Request", error) from None


def open(path: str | PathLike[str]) -> Recommender:
    """Open a model directory. What the model then observes is written there at once."""
    root = Path(path)
    try:
        return Recommender(Trained.read(directory.current(root)), *directory.open_logs(root))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, apsw.Error) as error:
        mend = "Check that it is complete and writable, restore it, or train again"
        raise InputError(f"The model in {root} cannot be opened ({error}). {mend}.") from error
