"""A model directory is atomic, versioned, free of pickle, and keeps its live data."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import logs
import pandas as pd
import pytest
from logs import items_of, train

import slatewise as sw
from slatewise.data.dataset import Dataset
from slatewise.funnel import directory
from slatewise.funnel.trained import Trained


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_opened_model_answers_as_the_saved_one_did_live_events_included(shop, tmp_path):
    shop.observe("new", "i81")
    shop.update_items([{"item": "i82", "hidden": True}])
    shop.save(tmp_path / "a")
    shop.save(tmp_path / "a")
    sw.open(tmp_path / "a").save(tmp_path / "b")
    for opened in (sw.open(tmp_path / "a"), sw.open(tmp_path / "b")):
        assert opened.recommend("new").items == shop.recommend("new").items
        assert opened.stats()["live_events"] == 1
    assert len(Dataset.open(sw.open(tmp_path / "b").trained.folder / "log").events) == len(logs.purchases())


def test_two_open_models_see_each_others_events(shop_directory):
    first, second = sw.open(shop_directory), sw.open(shop_directory)
    first.observe("new", "i81")
    assert second.recommend("new").items == first.recommend("new").items != first.recommend("other").items


def test_over_rounds_of_retraining_old_ids_keep_their_meaning_and_live_events_stay(tmp_path):
    events = logs.purchases()
    for round_ in range(4):
        fresh = logs.purchases(20, seed=round_)  # ids that sort before all the old ones
        events = pd.concat([events, fresh.assign(user=f"a{round_}" + fresh.user, item=f"a{round_}" + fresh.item)])
        train(events, ranker="none").save(tmp_path)
        model = sw.open(tmp_path)
        model.observe("visitor", f"i{81 + round_}")
        for user in ("u2", "visitor"):
            assert logs.share_in(2, items_of(model.recommend(user, 5))) == 1
    assert model.stats()["live_events"] == 4
    assert len(list((tmp_path / "versions").iterdir())) == directory.KEPT


def test_a_version_that_cannot_load_is_not_published(shop_directory, monkeypatch):
    before, model, write = contents(shop_directory), train(logs.purchases(50), ranker="none"), Trained.write

    def truncated(self, folder):
        write(self, folder)
        (folder / "arrays.bin").write_bytes(b"short")

    monkeypatch.setattr(Trained, "write", truncated)
    for target in (shop_directory, shop_directory.parent / "new"):
        with pytest.raises(TypeError, match="buffer is too small"):
            model.save(target)
    assert contents(shop_directory) == before
    assert not (shop_directory.parent / "new").exists()


def test_files_that_are_not_ours_are_never_overwritten(shop, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for target in (tmp_path, tmp_path / "report.html"):
        with pytest.raises(sw.InputError, match="not a"):
            shop.save(target)
    assert contents(tmp_path) == {tmp_path / "report.html": b"mine"}


@pytest.mark.parametrize("name", ["arrays.bin", "model.json", "../../current.json", "../../live.sqlite"])
def test_a_damaged_directory_gets_a_plain_message(shop_directory, name):
    (sw.open(shop_directory).trained.folder / name).write_bytes(b"damaged" * 100)
    with pytest.raises(sw.InputError, match="cannot be opened"):
        sw.open(shop_directory)


def test_a_later_format_is_refused(shop_directory):
    pointer = shop_directory / "current.json"
    pointer.write_text(json.dumps(json.loads(pointer.read_text()) | {"format": 99}))
    with pytest.raises(sw.InputError, match="later Slatewise"):
        sw.open(shop_directory)


def test_a_network_is_served_without_torch_or_pickle(tmp_path):
    train(logs.purchases(), logs.catalogue(), ranker="wide-deep").save(tmp_path)
    program = f"""
import sys, slatewise as sw, slatewise.server.serving
feed = sw.open({str(tmp_path)!r}).recommend("u1")
print(len(feed), feed.notes, "torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "10 [] False\n"
    assert {path.suffix for path in contents(tmp_path)} == {".json", ".bin", ".parquet", ".html", ".toml", ".sqlite"}


def test_a_newer_export_supersedes_only_what_it_covers(shop_directory):
    later = logs.START + 101 * logs.DAY
    model = sw.open(shop_directory)
    model.update_items([{"item": "i0", "price": 5}, {"item": "i1", "price": 6}])
    model.observe_many({"user": "new", "item": item, "action": "purchase", "time": later} for item in ("i7", "i8"))
    events = pd.concat([logs.purchases(), pd.DataFrame([{"user": "new", "item": "i7", "time": later + 2}])])
    items = logs.catalogue().assign(price=lambda rows: rows.price.mask(rows.item == "i0", 99))
    train(events, items, ranker="none").save(shop_directory)
    model = sw.open(shop_directory)
    model.catch_up()
    past = model.past
    assert past.attribute(past.items.codes(["i0", "i1"]), "price").tolist() == [99, 6]
    assert sorted(past.items.decode(logs.asking(past, "new").history.items)) == ["i7", "i8"]


def test_a_directory_of_format_2_opens_with_its_network_and_arms(tmp_path):
    with tarfile.open(Path(__file__).parent / "stored" / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = sw.open(tmp_path)
    pages = list(model.served)
    assert {page["arm"] for page in pages} == {"trees", "network"}
    for page in pages:
        feed = model.recommend(page["user"], 5)
        assert items_of(feed) == [pick["item"] for pick in page["items"]]
        assert [pick.score for pick in feed] == pytest.approx([pick["score"] for pick in page["items"]], rel=1e-5)
    model.revalued("like").save(tmp_path)
    assert sw.open(tmp_path).funnel.ranker.formula == "like"


def test_a_directory_of_format_1_opens_whole_and_goes_on(tmp_path):
    with tarfile.open(Path(__file__).parent / "stored" / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    sw.open(tmp_path / "old").save(tmp_path / "copy")
    for name in ("old", "copy"):
        model = sw.open(tmp_path / name)
        first, last = model.served
        feed = model.recommend("u1", 5)
        assert [(pick.item, pick.score) for pick in feed] == [(pick["item"], pick["score"]) for pick in last["items"]]
        assert (len(first["items"]), model.stats()["live_events"]) == (10, 1)
        assert len(Dataset.open(sw.open(tmp_path / name).trained.folder / "log").events) == 600
        model.observe("u1", feed[0].item, request_id=feed.request_id, query="green")
        assert feed[0].item not in items_of(model.recommend("u1"))
