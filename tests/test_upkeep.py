"""Compacting, erasing, retraining, going back and backing up."""

import json
import shutil

import logs
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from logs import items_of

import slatewise as sw
from slatewise.data.dataset import Dataset
from slatewise.funnel import upkeep

USERS = ["u1", "u2", "new", "stranger"]


def feeds(model):
    return model.recommend_for(USERS).to_pylist()


def live_a_little(model):
    model.update_items([{"item": "launch", "title": "blue thing", "category": "blue", "season": "winter"}])
    model.update_items([{"item": "i40", "hidden": True}, {"item": "i41", "price": 99}])
    model.update_users([{"user": "new", "plan": "gold"}])
    model.observe_many(
        {"id": f"e{n}", "user": "new", "item": f"i{81 + n}", "context": {"country": "Chad"}} for n in range(3)
    )
    model.recommend("new")


def trained_log(path):
    return Dataset.open(sw.open(path).trained.folder / "log").events.to_pandas()


def retrain(path, **options):
    return sw.retrain(path, progress=False, **options)


def test_compacting_changes_no_answer_and_leaves_nothing_to_replay(shop_directory, monkeypatch):
    monkeypatch.setattr(upkeep, "PAGES_KEPT", 0)
    live_a_little(model := sw.open(shop_directory))
    entries, pages = list(model.journal), list(model.served)
    for round_ in range(2):
        sw.compact(shop_directory)
        again = sw.open(shop_directory)
        assert again.position == again.journal.last
        assert feeds(again) == feeds(model)
        model.observe("new", f"i{90 + round_}")
        assert feeds(again) == feeds(model)
    assert (list(again.journal)[: len(entries)], list(again.served)) == (entries, pages)
    assert again.journal.rows("SELECT count(*) FROM entries WHERE length(body) > 1") == [(1,)]
    assert len(pq.read_table(shop_directory / "archive" / "entries")) == len(entries) + 1
    assert again.observe_many([{"id": "e0", "user": "new", "item": "i81"}]) == 0
    assert items_of(again.recommend("u1", filter={"season": "winter"})) == ["launch"]
    assert again.stats()["live_events"] == 5


def holders(root, text):
    """The files in which the text can be read."""

    def content(path):
        return str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()

    return {path.name for path in root.rglob("*") if path.is_file() and text.encode() in content(path)}


def test_an_erased_user_is_gone_from_the_state_the_files_and_the_next_model(tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "PAGES_KEPT", 0)
    events, root = logs.purchases().replace({"u1": "leaver"}), tmp_path / "shop"
    logs.train(events, logs.catalogue(), ranker="none").save(root)
    model, other = sw.open(root), sw.open(root)
    for round_ in range(2):  # so that some is archived, and some not
        sw.compact(root)
        model.observe("leaver", "i41", id=f"secret {round_}", query="secret wish", context={"country": "secret land"})
        model.update_users([{"user": "leaver", "email": "secret@"}, {"user": "u2", "email": "open@"}])
        model.recommend("leaver", query="secret page")
    model.observe("u2", "i81")
    model.erase("leaver")
    shutil.copytree(model.trained.folder, root / "versions" / ".left by a crash.draft")
    assert items_of(other.explain("leaver")) == items_of(other.explain("stranger"))
    sw.compact(root)
    assert holders(root, "leaver") <= {"live.sqlite", "live.sqlite-wal"}, "only the note of the erasure names them"
    assert [entry.kind for entry in model.journal] == ["user", "user", "event", "erasure"]
    assert not holders(root, "secret")
    model.observe("leaver", "i121")
    assert retrain(root)["version"]
    assert trained_log(root).query("user == 'leaver'").item.tolist() == ["i121"]
    sw.compact(root)
    assert len(trained_log(root).query("user == 'leaver'")) == 1, "what they did after coming back stays"


def test_retraining_takes_in_everything_live_once_and_going_back_loses_nothing(shop_directory, cli):
    live_a_little(model := sw.open(shop_directory))
    first, second = model.trained.version, retrain(shop_directory)["version"]
    model.update_items([{"item": "i41", "price": 7}])  # by a worker that has not switched yet
    new = sw.open(shop_directory)
    new.update_items([{"item": "i40", "hidden": False}])
    new.catch_up()
    assert new.trained.version == second
    assert len(trained_log(shop_directory)) == len(logs.purchases()) + 3
    assert len(logs.asking(new.past, "new").history) == new.stats()["live_events"] == 3
    assert items_of(new.recommend("u1", filter={"season": "winter"})) == ["launch"]
    assert new.report["choices"]["ranker"]["use"] == "gbdt", "as was asked of the first"
    assert first in cli("rollback", shop_directory).stdout
    old = sw.open(shop_directory)
    for each in (new, old):
        each.catch_up()
        assert each.past.attribute(each.past.items.codes(["i41"]), "price").tolist() == [7]
        assert items_of(each.rank("u1", ["i40"])) == ["i40"]
    assert feeds(old) == feeds(model)
    assert cli("versions", shop_directory).stdout.splitlines() == [f"{first}  in use", second]
    assert cli("rollback", shop_directory).returncode == 2


def browse(model, pages, liked):
    """Users click what they like, and send no impressions."""
    random = np.random.default_rng(0)
    for users in random.integers(0, 200, (pages // 50, 50)).tolist():
        asks = [
            sw.funnel.feeds.Ranking(user=f"u{user}", items=[f"i{n}" for n in random.choice(160, 5, False)], k=5)
            for user in users
        ]
        model.observe_many(
            {"user": f"u{user}", "item": pick.item, "action": "click", "request_id": feed.request_id}
            for user, feed in zip(users, model.answer(asks), strict=True)
            for pick in feed
            if random.random() < liked(user, int(pick.item[1:]))
        )


@pytest.fixture(scope="module")
def browsed(tmp_path_factory):
    """Since training, everyone has come to like only the items whose number ends in 0."""
    root = tmp_path_factory.mktemp("browsed") / "shop"
    logs.train(logs.impression_rows(1_500).drop(columns="like"), logs.catalogue()).save(root)
    browse(model := sw.open(root), 1_500, lambda user, item: 0.02 if item % 10 else 0.7)
    model.close()
    return root


def test_retraining_learns_from_served_pages_and_can_be_tried_on_a_share_of_users(browsed, tmp_path, cli):
    root = shutil.copytree(browsed, tmp_path / "shop")
    first, result = sw.open(root).trained.version, retrain(root, trial=0.5)
    assert result["comparison"]["lead"]["low"] > 0
    both, served = sw.open(root), {}
    for user in range(60):
        feed = both.recommend(f"u{user}")
        served.setdefault((feed.arm, feed.model), []).extend(item.endswith("0") for item in items_of(feed))
    assert set(served) == {("current", first), ("candidate", result["version"])}
    assert np.mean(served["candidate", result["version"]]) > np.mean(served["current", first]) + 0.2
    assert sum(arm["totals"]["uv"] for arm in sw.experiment(both)["arms"].values()) == 60
    with pytest.raises(sw.InputError, match="trial is running"):
        retrain(root)
    assert result["version"] in cli("promote", root).stdout
    assert trained_log(root).action.value_counts()["impression"] == 5 * (1_500 + 1_500)
    assert sw.open(root).recommend("u1").arm is None


def test_a_model_that_is_worse_on_live_requests_is_refused(tmp_path, cli):
    root = tmp_path / "shop"
    logs.train(logs.impression_rows(1_500).drop(columns="like"), logs.catalogue()).save(root)
    browse(model := sw.open(root), 600, lambda user, item: 0.5 if item // 40 == user % 4 else 0.08)
    (tmp_path / "blind.toml").write_text('effort = "quick"\nranker = { use = "gbdt", features = ["popularity"] }')
    done = cli("retrain", root, "--config", "blind.toml")
    assert (done.returncode, "live requests" in done.stdout, "worse" in done.stderr) == (1, True, True)
    assert [path.name for path in (root / "versions").iterdir()] == [model.trained.version]


def test_with_nothing_new_a_worse_config_is_refused_unless_forced(shop_directory):
    worse = {"recall": "fresh", "ranker": "none"}
    assert retrain(shop_directory, **worse)["version"] is None
    assert retrain(shop_directory, force=True, **worse)["version"] == sw.open(shop_directory).trained.version


def test_a_log_with_no_times_and_supplied_vectors_retrains(tmp_path):
    logs.train(logs.purchases().drop(columns="time"), logs.pictured_catalogue(), ranker="none").save(tmp_path / "shop")
    model, vector = sw.open(tmp_path / "shop"), [0, 0, 1, 0, 0, 0, 0, 0]
    model.update_items([{"item": "launch", "image_embedding": vector, "photo": "../private.png"}])
    model.observe_many(pd.DataFrame({"user": "new", "item": ["i81", "i82"]}).to_dict("records"))
    assert retrain(tmp_path / "shop")["version"]
    past = (new := sw.open(tmp_path / "shop")).past
    assert past.vectors["image_embedding"].at(past, past.items.codes(["launch"]))[0] == pytest.approx(vector)
    assert "../private.png" not in past.item_attributes["photo"].domain.values.names
    assert logs.share_in(2, [item for item in items_of(new.recommend("new")) if item != "launch"]) >= 0.8


def test_a_backup_is_a_whole_model_directory(shop_directory, tmp_path, cli):
    live_a_little(model := sw.open(shop_directory))
    sw.compact(shop_directory)
    model.observe("new", "i99")
    assert cli("backup", shop_directory, "copy").returncode == 0
    expected = feeds(model), list(model.journal), list(model.served)
    shutil.rmtree(shop_directory)
    sw.backup(tmp_path / "copy", shop_directory)
    restored = sw.open(shop_directory)
    assert (feeds(restored), list(restored.journal), list(restored.served)) == expected
    assert cli("backup", shop_directory, "copy").returncode == 2


def test_a_damaged_version_cannot_be_gone_back_to(shop_directory):
    model = sw.open(shop_directory)
    model.revalued({"interaction": 2}).save(shop_directory)
    (model.trained.folder / "model.json").write_text("{")
    with pytest.raises(sw.InputError, match="cannot be opened"):
        sw.rollback(shop_directory)
    assert json.loads((shop_directory / "current.json").read_text())["version"] != model.trained.version


def test_going_back_skips_a_version_that_was_itself_gone_back_from(shop_directory):
    first = sw.open(shop_directory)
    for weight in (2, 3):
        first.revalued({"interaction": weight}).save(shop_directory)
        assert sw.rollback(shop_directory) == first.trained.version


def test_a_damaged_checkpoint_or_spare_version_stops_nothing(shop_directory):
    (spare := sw.open(shop_directory)).revalued({"interaction": 2}).save(shop_directory)
    live_a_little(model := sw.open(shop_directory))
    sw.compact(shop_directory)
    next(model.trained.folder.glob("checkpoint-*/arrays.bin")).unlink()
    (spare.trained.folder / "model.json").write_text("{")
    assert feeds(sw.open(shop_directory)) == feeds(model)
    model.erase("u7")
    sw.compact(shop_directory)
    assert not spare.trained.folder.exists()


def test_a_retrained_model_saved_over_an_earlier_copy_counts_each_event_once(shop_directory, tmp_path):
    live_a_little(model := sw.open(shop_directory))
    model.save(tmp_path / "copy")
    retrain(shop_directory, ranker="none", force=True)
    sw.open(shop_directory).save(tmp_path / "copy")
    (copy := sw.open(tmp_path / "copy")).catch_up()
    assert len(logs.asking(copy.past, "new").history) == 3


def test_a_log_with_no_impressions_stays_one_and_its_bandit_keeps_its_counts(tmp_path):
    events, root = logs.purchases().assign(action="purchase"), tmp_path / "shop"
    logs.train(events, logs.mixed_catalogue(), "purchase", recall="popular", ranker="none", layout="thompson").save(
        root
    )
    model = sw.open(root)
    for user in range(20):
        page = model.recommend(f"u{user}")
        model.observe(f"u{user}", page[0].item, "click", request_id=page.request_id)
    assert retrain(root)["version"]
    for each in (model, new := sw.open(root)):
        each.catch_up()
    assert not new.report["impressions"]
    assert new.past.responses[""].totals == pytest.approx(model.past.responses[""].at(model.past.responses[""].day, 4))
    assert new.past.responses[""].totals[-1].sum(axis=(0, 1)).tolist() == [200, 20]
