"""The vector index, and searching under narrow filters."""

import logs
import numpy as np
import pytest

import slatewise as sw
from slatewise.core.ragged import Sparse
from slatewise.recall import index
from slatewise.recall.index import Index


@pytest.fixture(scope="module")
def many():
    """Clustered vectors of an odd width and unequal lengths, requests with two interests, and their true scores."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((200, 15), np.float32)
    vectors = random.choice(centres, 60_000) + random.standard_normal((60_000, 15), np.float32) / 2
    queries = random.standard_normal((90, 2, 15), np.float32)
    return Index.built(vectors, lambda: queries[30:]), queries[:30], (queries[:30] @ vectors.T).max(axis=1)


def test_a_small_catalogue_is_searched_exactly(many):
    built, queries, scores = many
    found = Index.built(built.vectors[:500], lambda: queries).search(queries, 10, Sparse.empty(30))
    assert found.indices.reshape(30, 10).tolist() == (-scores[:, :500]).argsort(axis=1)[:, :10].tolist()


def test_a_large_one_finds_nearly_all_of_the_top_among_a_few_with_exact_scores(many):
    built, queries, scores = many
    assert len(built._shortlist(queries[0], 100, built.breadth)) < len(built.vectors) / 10
    _, rows, found = Index(dict(built.arrays)).search(queries, 100, Sparse.empty(30))
    np.testing.assert_allclose(found.reshape(30, 100), np.take_along_axis(scores, rows.reshape(30, 100), 1), atol=1e-4)
    assert np.mean(found.reshape(30, 100) >= np.sort(scores, axis=1)[:, -100:-99] - 1e-4) >= 0.95


@pytest.mark.parametrize("barred", [150, 59_990])
def test_a_list_is_full_however_many_of_the_best_are_barred(many, barred):
    built, queries, scores = many
    order = (-scores[0]).argsort()
    found = built.search(queries[:1], 10, Sparse.from_rows([order[:barred]])).indices
    assert len(found) == 10
    assert np.isin(found, order[barred : barred + 30]).all()


def test_a_stored_index_gives_the_best_that_a_narrow_filter_admits(monkeypatch, tmp_path):
    monkeypatch.setattr(index, "EXACT_UP_TO", 1_000)
    random = np.random.default_rng(0)
    events = logs.purchases(users=1_500).assign(
        item=lambda rows: rows.item + "-" + random.integers(40, size=len(rows)).astype(str)
    )
    items = events[["item"]].drop_duplicates().assign(shelf=lambda rows: random.integers(300, size=len(rows)))
    channel = {"use": "bpr", "epochs": 2, "width": 8, "popularity": 0, "stiffness": 1}
    logs.train(events, items, recall=[channel], ranker="none", depth=20, repeats=True).save(tmp_path)
    model = sw.open(tmp_path)
    (source,), past = model.funnel.sources, model.past
    assert "index/lists" in source.learned
    everything = logs.named(past, source.recall(logs.asking(past, "u1"), len(items)))
    shelved = set(items.item[items.shelf == 7])
    feed = model.recommend("u1", 5, filter={"shelf": 7})
    assert logs.items_of(feed) == [item for item in everything if item in shelved][:5]
    assert not feed.notes
