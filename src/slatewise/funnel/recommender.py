"""The model that users hold."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from random import Random
from typing import Any, Literal, TypeVar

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
from slatewise.funnel import bulk, directory, feedback, intake
from slatewise.funnel.answering import COLD, NO_MATCH, OVERLOADED, Answers, answer, hurried, is_plain
from slatewise.funnel.arms import CANDIDATE
from slatewise.funnel.directory import Pointer, Trial
from slatewise.funnel.feeds import Ask, Feed, Listing, Ranking, Similar, Supposing
from slatewise.funnel.gathering import FALLBACK
from slatewise.funnel.live import Live
from slatewise.funnel.trace import log
from slatewise.funnel.trained import Trained

Request = TypeVar("Request", bound=Listing)
Kind = Literal["event", "item", "user"]
_BODIES: dict[Kind, TypeAdapter[Any]] = {
    "event": TypeAdapter(list[Event]),
    "item": TypeAdapter(list[ItemChange]),
    "user": TypeAdapter(list[UserChange]),
}


class Recommender(Live):
    """A trained funnel, and all that has happened since it was trained. Threads may share one."""

    def __init__(
        self,
        trained: Trained,
        journal: Journal | None = None,
        served: Served | None = None,
        seed: int | None = None,
        trial: tuple[Trial, Trained] | None = None,
    ) -> None:
        super().__init__(trained, journal or Journal(), served or Served(), trial[0] if trial else None)
        self.candidate = Live(trial[1], self.journal, self.served, trial[0]) if trial else None
        self.watchers: list[Callable[[Answers], None]] = []  # each is told of every batch that is served
        self.counts: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self._random = Random(seed)

    def version_for(self, arm: str) -> Live:
        return self.candidate if self.candidate and arm == CANDIDATE else self

    def catch_up(self) -> None:
        with self._lock:
            super().catch_up()
            if self.candidate:
                self.candidate.catch_up()

    def warm_up(self) -> None:
        super().warm_up()
        if self.candidate:
            self.candidate.warm_up()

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
        return Recommender(self.trained.revalued(_checked(Ask, value=value).value or {}), self.journal, self.served)

    @property
    def report(self) -> dict[str, Any]:
        """The content of report.json."""
        return dict(json.loads(self.trained.documents["report.json"]))

    def recommend(self, user: str | int | None = None, k: int = 10, **options: Any) -> Feed:
        """A user's feed. The options are `query`, `context`, `filter`, `value`, `exclude`, `cursor` and `explain`."""
        return self.answer([_checked(Ask, user=user, k=k, **options)])[0]

    def rank(self, user: str | int | None, items: Sequence[str | int], **options: Any) -> Feed:
        """The caller's own items, in the order to show them. The options are `k` and those of `recommend`."""
        return self.answer([_checked(Ranking, user=user, items=items, **options)])[0]

    def similar(self, item: str | int, k: int = 10, **options: Any) -> Feed:
        """The items that go with one. The options are `filter`, `exclude` and `cursor`."""
        return self.answer([_checked(Similar, item=item, k=k, **options).ask()])[0]

    def answer(self, asks: Sequence[Ask], hurry: bool = False) -> list[Feed]:
        """Answer each request from its user's arm, and log the pages: all or, on an error, none.

        Like requests go down the funnel together. In a `hurry` they skip its costliest stages.
        """
        self.check_feeds()
        batches = defaultdict(list)
        for row, ask in enumerate(asks):
            batches[self.arms.of(ask.user), ask.k, repr((ask.filter, ask.value)), is_plain(ask) or ~row].append(row)
        feeds, pages = dict[int, Feed](), []
        with self._lock:
            self.catch_up()
            answered = [self._answered([asks[row] for row in rows], key[0], hurry) for key, rows in batches.items()]
            for rows, (answers, live) in zip(batches.values(), answered, strict=True):
                self._count(answers)
                for row, feed, details in zip(rows, answers.feeds, answers.details, strict=True):
                    feeds[row], seen = feed, (self.arms.experiment, live.position, live.past.now)
                    pages.append(feedback.page_of(asks[row], feed, details, *seen))
            try:
                self.served.append(pages)
            except apsw.Error:  # a full disk must not stop the feeds
                log.exception("Served pages could not be logged")
                self.failures["page log"] += len(asks)
        return [feeds[row] for row in range(len(asks))]

    def _answered(self, asks: list[Ask], arm: str, hurry: bool = False, served: bool = True) -> tuple[Answers, Live]:
        live = self.version_for(arm)
        funnel, seed = live.funnel_of(arm, asks[0].value), self._random.getrandbits(64) if served else 0
        answers = answer(asks, hurried(funnel) if hurry else funnel, live.past, live.trained.version, arm, seed, served)
        for feed in answers.feeds if hurry else ():
            feed.notes.append(OVERLOADED)
        return answers, live

    def _count(self, answers: Answers) -> None:
        self.failures.update(answers.trace.failed)
        self.counts["requests"] += len(answers.feeds)
        self.counts["fallbacks"] += sum(map(is_fallback, answers.feeds))
        for watcher in self.watchers:
            watcher(answers)

    def explain(self, user: str | int | None, items: Sequence[str | int] = (), k: int = 10, **options: Any) -> Feed:
        """The feed that `recommend` would give with `explain`, but not logged as a page that was served.

        With `clicks`, it is the feed that the user would get after clicking those items.
        """
        named = [items] if isinstance(items, str) else list(items)
        return self.preview(_checked(Supposing, user=user, k=k, explain=named or True, **options))

    def preview(self, ask: Ask) -> Feed:
        """An answer that leaves no mark on the logs, the bandits or an experiment."""
        self.check_feeds()
        with self._lock:
            self.catch_up()
            return self._answered([ask], self.arms.of(ask.user), served=False)[0].feeds[0]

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
        ask = _checked(Ask, k=k, query=query)
        if isinstance(users, list | tuple | set) or len(getattr(users, "shape", ())) == 1:
            users = pa.table({"user": pa.array([_checked(Ask, user=user).user for user in users], pa.string())})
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

    def erase(self, user: str | int) -> None:
        """Forget a user, in every process. `slatewise.compact` then takes them out of a directory's older files."""
        name = str(_checked(Ask, user="" if user is None else user).user)
        self.journal.append([[intake.erasure_of(name)]])
        self.journal.erase({name: max(self.journal.erasures(0))})
        self.served.erase({name: self.served.last})

    def stats(self) -> dict[str, Any]:
        """What the model knows. Requests, fallbacks and failures are this process's own."""
        with self._lock:
            self.catch_up()
            counts, unread = self.counts, sum(len(own.unread) for own in self.past.vectors.values())
            return {
                "model": self.trained.version,
                "live_events": self.journal.noted("events"),
                "users": len(self.past.users),
                "items": len(self.past.items),
                "requests": counts["requests"],
                "fallback_share": counts["fallbacks"] / max(counts["requests"], 1),
                "failures": dict(self.failures + Counter({"unreadable images": unread})),
            }

    def save(self, path: str | PathLike[str]) -> None:
        """Publish as the current version of a model directory. Live events there and here are all kept."""
        directory.check_writable(root := Path(path))
        with directory.locked(root):
            self.trained.add_to(root)
            journal, served = directory.open_logs(root)
            with closing(journal), closing(served):
                if not (self.journal.path and self.journal.path.samefile(root / directory.LIVE)):
                    self._copy_logs(journal, served)
            directory.publish(root, self.trained.version)

    def _copy_logs(self, journal: Journal, served: Served) -> None:
        position, pages = self.trained.covered(self.journal)
        for _, entries in self.journal.after(position):
            journal.append([list(entries.values())])
        for _, some in self.served.after(pages):
            served.append(some)

    def close(self) -> None:
        self.journal.close()
        self.served.close()


def is_fallback(feed: Feed) -> bool:
    return not {FALLBACK, COLD, NO_MATCH}.isdisjoint(feed.notes)


def _checked(kind: type[Request], **values: Any) -> Request:
    try:
        return kind(**values)
    except ValidationError as error:
        raise invalid("Request", error) from None


def opened(root: Path, journal: Journal, served: Served) -> Recommender:
    """The versions that the directory now names, over logs that are already open."""
    with directory.readable(root):
        pointer = Pointer.read(root)
        trained, *others = map(Trained.read, pointer.folders(root))
        return Recommender(trained, journal, served, trial=(pointer.trial, others[0]) if pointer.trial else None)


def open(path: str | PathLike[str]) -> Recommender:
    """Open a model directory. What the model then observes is written there at once."""
    with directory.readable(root := Path(path)):
        Pointer.read(root)
        return opened(root, *directory.open_logs(root))
