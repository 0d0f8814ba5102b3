"""Tables of labelled rows with no user or item."""

import io

import numpy as np
import pandas as pd
import pytest
from logs import train

import slatewise as sw
from slatewise.metrics.probabilities import auc


def table(count=8_000, seed=0):
    """A click depends on a hashed category with many values, on a number, and on whether that is blank."""
    random = np.random.default_rng(seed)
    ad, size = random.integers(0, 60, count), random.normal(size=count)
    blank = random.random(count) < 0.2
    logits = 2.0 * (ad % 2) + np.where(blank, -2, size) - 1.5
    return pd.DataFrame(
        {
            "label": (random.random(count) < 1 / (1 + np.exp(-logits))).astype(int),
            "I1": np.where(blank, np.nan, size),
            "C1": [f"{7919 * number:07x}f" for number in ad],
            "C2": random.choice(["a", "b", None], count),
        }
    )


@pytest.mark.parametrize("ranker", ["gbdt", "deepfm"])
def test_rows_train_and_score_from_the_command_line(cli, tmp_path, ranker):
    asked = table(3_000, seed=1)
    table().to_csv(tmp_path / "clicks.tsv", sep="\t", index=False)
    asked.drop(columns="label").to_csv(tmp_path / "asked.csv", index=False)
    trained = cli("train", "clicks.tsv", "-o", "ads", "--ranker", ranker)
    assert ("rows with no user or item" in trained.stderr, "Score rows with" in trained.stdout) == (True, True)
    chances = pd.read_csv(io.StringIO(cli("score", "ads", "asked.csv").stdout)).label.to_numpy()
    assert auc(chances, asked.label.to_numpy()) > 0.8
    assert chances.mean() == pytest.approx(asked.label.mean(), rel=0.08)
    for refused in (cli("recommend", "ads", "--user", "1"), cli("serve", "ads", "--port", 0)):
        assert (refused.returncode, "has no feeds" in refused.stderr) == (2, True)


def test_a_row_scores_the_same_alone_and_a_missing_column_is_named():
    model, asked = train(table()), table(50, seed=1)
    assert model.score(asked[7:8])["label"][0] == model.score(asked)["label"][7]
    assert 0 < model.score(asked[:1].assign(C1="unheard of", I1=None))["label"][0].as_py() < 1
    with pytest.raises(sw.InputError, match='no column "C1"'):
        model.score(asked.drop(columns="C1"))


def test_outcomes_are_left_out_even_though_every_other_column_is_a_feature():
    rows, amounts = table(), np.random.default_rng(0).random(8_000)
    leaky = rows.assign(
        copy=rows.label, paid=rows.label * amounts, play_time=amounts, purchased=rows.label * (amounts < 0.5)
    )
    summary = sw.load(leaky, labels="label").summary["events"]
    assert set(summary["left_out"]) == {"copy", "paid", "play_time", "purchased"}
    assert summary["columns"] == {"context": ["I1", "C1", "C2"]}


def test_a_table_sorted_by_its_label_is_shuffled():
    report = train(table().sort_values("label")).report
    assert report["probabilities"]["label"]["gbdt"]["auc"]["value"] > 0.78


def test_a_table_sorted_by_an_amount_is_shuffled_and_its_giveaway_left_out():
    rows = table().assign(revenue=lambda rows: rows.label * (10 + rows.index / 8_000)).sort_values("revenue")
    model = train(rows.rename(columns={"label": "paid"}), labels="revenue")
    assert "paid" in model.report["data"]["events"]["left_out"]
    assert model.score(table(seed=1))["revenue"].to_numpy().mean() == pytest.approx(rows.revenue.mean(), rel=0.1)


def test_an_unwanted_label_is_learnt_and_rows_of_no_weight_are_passed_over():
    rows = table().rename(columns={"label": "is_cancelled"}).assign(sample_weight=np.arange(8_000) < 6_000)
    assert len(train(rows.astype({"sample_weight": int}), labels="is_cancelled", ranker="gbdt").score(rows)) == 8_000
    assert len(set(train(table(), ranker="none").score(rows)["label"].to_pylist())) == 1


def test_a_table_as_pandas_saves_it_gives_the_clean_ones_result(tmp_path):
    rows = table().assign(title=np.resize(["a b c", "d e f"], 8_000), code=np.arange(8_000) % 7)
    pd.concat([rows, rows[:500].assign(label=None)]).assign(remarks=None).to_csv(tmp_path / "rows.csv")
    data = sw.load(tmp_path / "rows.csv")
    assert (data.summary["events"]["dropped"], list(data.summary["events"]["left_out"])) == (
        {"no label": 500},
        ["column 1", "remarks"],
    )
    assert data.scene == {"I1": "number"} | dict.fromkeys(["C1", "C2", "title", "code"], "category")
    model = train(rows.assign(label=rows.label * (rows.code > 2)))
    rows[:8].assign(code=rows.code[:7]).to_csv(tmp_path / "asked.csv")  # whose blank makes every code a decimal
    assert model.score(tmp_path / "asked.csv")[:7].to_pylist() == model.score(rows[:7]).to_pylist()
    with pytest.raises(sw.InputError, match='"12 kg" in "I1" is not a number'):
        sw.load(rows.assign(I1=["12 kg", *rows.I1[1:]]))


def test_one_missing_id_is_an_error_until_the_user_says_that_there_is_none():
    rows = table().assign(item=np.arange(8_000) % 9, shop=np.arange(8_000) % 5)
    with pytest.raises(sw.InputError, match="--column user="):
        sw.load(rows)
    data = sw.load(rows, columns={"user": "", "category": "shop"})
    assert (data.rows, data.scene["item"], data.scene["shop"]) == (True, "category", "category")


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (table().drop(columns="label"), {}, "name a --label"),
        (table()[["label"]], {}, "no user, item or other column"),
        (table().assign(label=1), {}, "nothing to learn"),
        (table(20), {}, "too few"),
        (table(), {"recall": "popular"}, "make no feeds"),
    ],
)
def test_what_cannot_be_learnt_from_gets_a_plain_message(rows, settings, message):
    with pytest.raises(sw.InputError, match=message):
        train(rows, **settings)
