"""What an engineer would build from today's libraries, on the tasks of `quality.py`. It uses no Slatewise code.

    .venv/bin/python -m pip install "scikit-learn>=1.9"
    .venv/bin/python benchmarks/baselines.py PATH/referee.py [TASK ...]

Each baseline is tuned on the end of events.csv, cut as the referee cuts the task. The stack learns there too.
"""

import json
import subprocess
import sys
import tempfile
from functools import cache
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from quality import LABELS, TASKS
from scipy import linalg, sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from threadpoolctl import threadpool_limits

DAYS_HELD_OUT = {"retail": 30, "groceries": 14}  # these two tasks also have repeats
DEPTH, EASE_ITEMS, TUNING_USERS = 50, 8_000, 4_000
TREES = {"learning_rate": 0.05, "num_leaves": 31, "min_data_in_leaf": 100, "feature_fraction": 0.7, "verbose": -1}


def split(task: str, events: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The past, and what its users chose later."""
    if "time" not in events:
        later = ~events.user.duplicated(keep="last")
    elif task in DAYS_HELD_OUT:
        later = pd.to_datetime(events.time) > pd.to_datetime(events.time).max() - pd.Timedelta(days=DAYS_HELD_OUT[task])
    else:
        later = events.time > events.time.quantile(0.9)
    return events[~later], events[later & events.user.isin(events.user[~later])].drop_duplicates(["user", "item"])


class Models:
    """Each method scores every item for some users. An age is in days or, in a log with no times, in events."""

    def __init__(self, events: pd.DataFrame, shape: tuple[int, int], repeats: bool) -> None:
        self.events, self.shape, self.repeats = events, shape, repeats
        if "time" in events:
            times = pd.to_datetime(events.time, unit="s" if events.time.dtype.kind in "if" else None)
            self.ages = ((times.max() - times) / pd.Timedelta(days=1)).to_numpy()
        else:
            self.ages = events.groupby("user").cumcount(ascending=False).to_numpy()
        self.counts, self.factors, self.weights = map(cache, (self._counts, self._factors, self._weights))
        lives = (7, 30, 90, np.inf) if "time" in events else (1, 2, 5, np.inf)
        self.grids = {
            self.popularity: product(lives),
            self.als: product((32, 128), (1, 10), lives[2:]),
            self.ease: product((30, 300, 3_000), lives),
        } | ({self.buy_again: product(lives)} if repeats else {})

    def _counts(self, half_life: float) -> sparse.csr_matrix:
        decayed = np.exp2(-self.ages / half_life).astype(np.float32)
        return sparse.csr_matrix((decayed, (self.events.user, self.events.item)), self.shape)

    def _factors(self, width: int, confidence: float, half_life: float) -> AlternatingLeastSquares:
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(width, regularization=10, alpha=confidence, iterations=10, random_state=0)
            model.fit(self.counts(half_life).log1p(), show_progress=False)
        return model

    def _weights(self, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        had = self.counts(np.inf).sign()
        top = (-had.sum(axis=0).A1).argsort()[:EASE_ITEMS]
        gram = (had[:, top].T @ had[:, top]).toarray() + ridge * np.eye(len(top), dtype=np.float32)
        inverse = linalg.inv(gram, overwrite_a=True)
        return top, np.eye(len(top), dtype=np.float32) - inverse / inverse.diagonal()

    def popularity(self, users: np.ndarray, half_life: float) -> np.ndarray:
        return np.tile(self.counts(half_life).sum(axis=0).A1, (len(users), 1))

    def als(self, users: np.ndarray, *settings: float) -> np.ndarray:
        return self.factors(*settings).user_factors[users] @ self.factors(*settings).item_factors.T

    def ease(self, users: np.ndarray, ridge: float, half_life: float) -> np.ndarray:
        (top, weights), scores = self.weights(ridge), np.full((len(users), self.shape[1]), -np.inf, np.float32)
        scores[:, top] = self.counts(half_life)[users][:, top].log1p() @ weights
        return scores

    def buy_again(self, users: np.ndarray, half_life: float) -> np.ndarray:
        return self.counts(half_life)[users].toarray()

    def lists(self, name: str, settings: tuple, users: np.ndarray) -> pd.DataFrame:
        parts = []
        for some in np.array_split(users, 1 + len(users) // 500):
            scores = getattr(self, name)(some, *settings)
            if not self.repeats:
                scores[self.counts(np.inf)[some].nonzero()] = -np.inf
            top = (-scores).argpartition(DEPTH, axis=1)[:, :DEPTH]
            own = np.take_along_axis(scores, top, axis=1).ravel()
            parts.append(pd.DataFrame({"user": some.repeat(DEPTH), "item": top.ravel(), "score": own}))
        return ranked(pd.concat(parts, ignore_index=True))

    def union(self, lists: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """The stack's features: each model's score and rank, and counts of the user, the item and the pair."""
        table = pd.concat({name: own.set_index(["user", "item"]) for name, own in lists.items()}, axis=1).sort_index()
        table.columns = ["_".join(column) for column in table.columns]
        users, items = (table.index.get_level_values(level) for level in ("user", "item"))
        for life in (7, 30, np.inf):
            counts = self.counts(life)
            table[f"user_{life}"], table[f"pair_{life}"] = counts.sum(axis=1).A1[users], counts[users, items].A1
            table[f"item_{life}"] = counts.sum(axis=0).A1[items] / counts.sum()
        return table.join(self.events.assign(age=self.ages).groupby(["user", "item"]).age.min())


def ranked(lists: pd.DataFrame) -> pd.DataFrame:
    return lists.assign(rank=lists.groupby("user").score.rank(method="first", ascending=False).astype(int))


def ndcg(lists: pd.DataFrame, truth: pd.DataFrame) -> float:
    hits, ideal = lists[lists["rank"] <= 10].merge(truth[["user", "item"]]), (1 / np.log2(np.arange(10) + 2)).cumsum()
    return (1 / np.log2(hits["rank"] + 1) / ideal[hits.user.map(truth.user.value_counts()).clip(upper=10) - 1]).sum()


def feeds(task: str, folder: Path) -> dict[str, pd.DataFrame]:
    events = pd.read_csv(folder / "events.csv", dtype={"user": str, "item": str})
    (events["user"], users), (events["item"], items) = events.user.factorize(), events.item.factorize()
    past, truth = split(task, events)
    inner, whole = (Models(own, (len(users), len(items)), task in DAYS_HELD_OUT) for own in (past, events))
    known, asked = truth.user.unique(), users.get_indexer(pd.read_csv(folder / "ask.csv", dtype=str).user)
    tuned = {}
    for model, grid in inner.grids.items():
        merits = {own: ndcg(inner.lists(model.__name__, own, known[:TUNING_USERS]), truth) for own in grid}
        tuned[model.__name__] = max(merits, key=merits.get)
    lessons = inner.union({name: inner.lists(name, own, known) for name, own in tuned.items()})
    wanted = pd.Series(lessons.index.isin(truth.set_index(["user", "item"]).index), lessons.index)

    def rows(keep: np.ndarray) -> lightgbm.Dataset:
        return lightgbm.Dataset(lessons[keep], wanted[keep], group=wanted[keep].groupby("user").size())

    held_out = lessons.index.get_level_values("user") % 5 == 0
    options, stop = TREES | {"objective": "lambdarank", "eval_at": 10}, lightgbm.early_stopping(50, verbose=False)
    rounds = lightgbm.train(options, rows(~held_out), 500, [rows(held_out)], callbacks=[stop]).best_iteration
    answers = {name: whole.lists(name, own, asked) for name, own in tuned.items()}
    table = whole.union(answers)
    scores = lightgbm.train(options, rows(held_out | True), rounds).predict(table)
    answers["stack"] = ranked(table.index.to_frame(index=False).assign(score=scores))
    return {name: own.assign(user=users[own.user], item=items[own.item]) for name, own in answers.items()}


def chances(folder: Path) -> dict[str, pd.DataFrame]:
    events, ask, items, users = (pd.read_csv(folder / f"{name}.csv") for name in ("events", "ask", "items", "users"))
    rows = pd.concat([events.sort_values("time"), ask]).merge(items, "left").merge(users, "left")
    features = rows.drop(columns=[*LABELS, "time"])
    crosses = {f"{name} tab": features[name].astype(str) + "|" + features.tab.astype(str) for name in ("user", "item")}
    numbers = features.select_dtypes("number").drop(columns=["user", "item"]).assign(hour=rows.time // 3_600_000 % 24)
    texts = list(features.select_dtypes(exclude="number"))
    names = features[["user", "item", "tab", "author_id", *texts]].assign(**crosses).astype(str)
    ones, known, cut = OneHotEncoder().fit_transform(names), len(events), int(0.8 * len(events))
    linear, trees = {}, {}
    for label in LABELS:
        happened = rows[label].to_numpy()[:known].astype(int)

        def regressed(strength: float, end: int, happened: np.ndarray = happened) -> np.ndarray:
            model = LogisticRegression(C=strength, max_iter=300).fit(ones[:end], happened[:end])
            return model.predict_proba(ones[end:])[:, 1]

        merits = {own: roc_auc_score(happened[cut:], regressed(own, cut)[: known - cut]) for own in (0.03, 0.1, 0.3, 1)}
        linear[label] = regressed(max(merits, key=merits.get), known)

        def encoded(end: int, happened: np.ndarray = happened) -> np.ndarray:
            encoder = TargetEncoder(smooth=10, target_type="binary", cv=StratifiedKFold(shuffle=True, random_state=0))
            rates = np.vstack([encoder.fit_transform(names[:end], happened[:end]), encoder.transform(names[end:])])
            return np.hstack([rates, numbers])

        early, late, options = encoded(cut), encoded(known), TREES | {"objective": "binary"}
        learning, held_out = (lightgbm.Dataset(early[own], happened[own]) for own in (slice(cut), slice(cut, known)))
        stopped = lightgbm.train(options, learning, 800, [held_out], callbacks=[lightgbm.early_stopping(50, verbose=0)])
        booster = lightgbm.train(options, lightgbm.Dataset(late[:known], happened), stopped.best_iteration)
        trees[label] = booster.predict(late[known:])
    return {"logistic regression with crosses": pd.DataFrame(linear), "trees on target encodings": pd.DataFrame(trees)}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    referee = [sys.executable, sys.argv[1]]
    for task in sys.argv[2:] or TASKS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            subprocess.run([*referee, "prepare", task, folder], check=True)
            for title, answer in (chances(folder) if task == "kuairand" else feeds(task, folder)).items():
                answer.to_csv(folder / "answer.csv", index=False)
                scores = json.loads(subprocess.check_output([*referee, "score", folder, folder / "answer.csv"]))
                print(f"{task}, {title}: {scores}", flush=True)


if __name__ == "__main__":
    main()
