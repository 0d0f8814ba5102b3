"""Leaderboards, and the frontier between two labels."""

import json
from xml.etree import ElementTree

import logs
import numpy as np
import pytest

import slatewise as sw
from slatewise.metrics.probabilities import auc, auc_error


def compared(events, **settings):
    board = sw.compare(sw.load(events, logs.catalogue()), progress=False, effort="quick", **settings)
    return {row["name"]: row for row in board["rows"]}


def test_rankers_are_listed_best_first_with_the_figures_that_train_reports():
    rows = compared(logs.impression_rows(), ranker={"rates": "none", "trees": "gbdt", "twin": "gbdt"})
    assert list(rows) == ["trees", "twin", "rates"]
    figures, changes = (rows["trees"][part]["AUC click"] for part in ("figures", "changes"))
    assert changes["low"] > 0
    assert changes["value"] == pytest.approx(
        figures["value"] - rows["rates"]["figures"]["AUC click"]["value"], abs=1e-4
    )
    assert rows["rates"]["changes"]["AUC click"] == {"value": 0, "low": 0, "high": 0}
    assert min(rows["trees"]["training_seconds"], rows["trees"]["milliseconds"]) > 0
    report = logs.train(logs.impression_rows(), logs.catalogue(), ranker="gbdt").report
    assert figures == report["probabilities"]["click"]["gbdt"]["auc"]


def test_a_paired_error_is_the_spread_of_the_difference():
    random, differences, errors = np.random.default_rng(0), [], []
    for _ in range(300):
        happened = random.random(400) < 0.3
        first = happened + random.normal(size=400)
        second = first + random.normal(0, 0.3, 400)
        differences.append(auc(first, happened) - auc(second, happened))
        errors.append(auc_error(np.arange(400), first, happened, second))
    assert np.mean(errors) == pytest.approx(np.std(differences), rel=0.12)


def test_channels_are_compared_alone():
    rows = compared(logs.purchases(), recall="popular,item-cf")
    assert list(rows) == ["item-cf", "popular"]
    assert rows["item-cf"]["changes"]["NDCG@10"]["low"] > 0
    assert rows["item-cf"]["figures"]["recall@100"]["value"] > 0.5


class Backwards(sw.Arranger):
    def arrange(self, context, candidates):
        return np.arange(len(candidates))[::-1]


def test_rerankers_are_compared_over_one_ranker_and_its_channels():
    rows = compared(logs.purchases(), recall="popular,item-cf", ranker="none", reranker=["none", Backwards()])
    assert rows["test_compare:Backwards"]["changes"]["NDCG@10"]["high"] < 0


def test_pre_rankers_are_compared_by_what_they_keep():
    small = {"recall": "popular", "longlist": 150, "shortlist": 25, "repeats": True}
    rows = compared(logs.impression_rows(7_000), ranker="gbdt", preranker="none,two-tower", **small)
    assert rows["two-tower"]["changes"]["top 10 kept"]["low"] > 0.1


def test_the_command_takes_an_entrys_settings_from_the_config(cli, tmp_path):
    logs.purchases().to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "config.toml").write_text('effort = "quick"\nranker = { use = "gbdt", leaves = 3 }')
    flags = ["compare", "events.csv", "--config", "config.toml", "--ranker"]
    rows = json.loads(cli(*flags, "none,gbdt", "--json").stdout)["rows"]
    assert {row["name"]: row["settings"].get("leaves") for row in rows} == {"none": None, "gbdt": 3}
    refused = cli(*flags, "gbdt,deepfn")
    assert (refused.returncode, "Training" in refused.stderr, '"deepfm"?' in refused.stderr) == (2, False, True)


def test_the_frontier_is_listed_and_plotted(cli, tmp_path):
    logs.impression_rows(1_500).rename(columns={"like": "$like<$"}).to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "config.toml").write_text('effort = "quick"\nranker = { use = "dnn", hidden = [8], epochs = 1 }')
    flags = ["--config", "config.toml", "--frontier", "click,like", "--plot", "frontier.svg"]
    done = cli("compare", "events.csv", *flags)
    assert ("Fairest on validation" in done.stdout, "Change from 0.98 / 0" in done.stdout) == (True, True), done.stderr
    texts = list(ElementTree.parse(tmp_path / "frontier.svg").getroot().itertext())
    assert "Least shares, click / $like<$" in texts
    assert sum("fairest" in text for text in texts) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "Name what to compare"), ({"ranker": "lr,fm", "preranker": "cold,none"}, "one stage at a time")],
)
def test_an_unclear_comparison_gets_a_plain_message(settings, message):
    with pytest.raises(sw.InputError, match=message):
        compared(logs.purchases(), **settings)
