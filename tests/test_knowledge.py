"""Knowledge graphs, from a file or from the catalogue."""

import logs
import numpy as np
import pandas as pd
import pytest
from channels import brief
from logs import asking, happen, named, past_from

import slatewise as sw
from slatewise.data.dataset import Dataset
from slatewise.recall.knowledge import KgExpand

FILMS = [("a", "by", "Varda"), ("b", "by", "Varda"), ("Varda", "wed", "Demy"), ("c", "by", "Demy")]
FILMS += [(film, "in", "colour") for film in "adefg"]


def triples(rows=FILMS):
    return pd.DataFrame(rows, columns=["head", "relation", "tail"])


@pytest.fixture
def watched():
    return pd.DataFrame({"user": list("uvvvvvv"), "item": list("abcdefg")})


def test_expansion_prefers_a_rare_link_and_reaches_as_far_as_its_hops(watched):
    past = past_from(watched, triples=triples())
    near, far = (
        named(past, KgExpand(hops=hops).fitted(past).recall(asking(past, "u", repeats=False), 9)) for hops in (2, 3)
    )
    assert (near[0], set(near)) == ("b", set("bdefg"))
    assert set(far) == set("bcdefg")


@pytest.mark.parametrize("name", ["kg-expand", "kgat", "ripplenet"])
def test_an_item_that_nobody_chose_is_found_through_the_graph(name):
    items, events = logs.catalogue(), logs.purchases()
    unseen = ["i39", "i79", "i119", "i159"]
    graph = triples(zip(items.item, ["coloured"] * len(items), items.category, strict=True))
    past = past_from(events[~events.item.isin(unseen)], items[["item"]], triples=graph)
    channel = brief(name).fitted(past)
    happen(past, ("fan", "i81"), ("fan", "i90"))
    assert next(item for item in named(past, channel.recall(asking(past, "fan"), 160)) if item in unseen) == "i119"


def test_a_triples_file_is_read_counted_and_kept_with_the_log(watched, cli, tmp_path):
    watched.to_csv(tmp_path / "events.csv", index=False)
    triples([*FILMS, ("a", "by", None)]).set_axis(["Subject", "Predicate", "Object"], axis=1).to_csv(
        tmp_path / "graph.tsv", sep="\t", index=False
    )
    done = cli("train", "events.csv", "--triples", "graph.tsv", "--recall", "kg-expand", "-o", "films")
    assert done.returncode == 0, done.stderr
    assert "no tail" in done.stdout + done.stderr
    assert sw.open(tmp_path / "films").recommend("u").items[0].item == "b"
    assert np.array_equal(
        Dataset.open(sw.open(tmp_path / "films").trained.folder / "log").triples.to_pandas(), triples()
    )


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (triples().drop(columns="relation"), 'no "relation" column'),
        (triples([("m.01", "by", "m.02")]), 'No head or tail .* is an item: it holds "m.01"'),
    ],
)
def test_a_graph_that_cannot_be_used_says_why(watched, graph, message):
    with pytest.raises(sw.InputError, match=message):
        sw.load(watched, triples=graph)
