import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slatewise.core.candidates import Candidates
from slatewise.metrics import intervals
from slatewise.metrics.lists import accuracy, novelty, survival
from slatewise.metrics.probabilities import auc, auc_error, calibration, log_losses, user_auc


def test_list_metrics_by_hand():
    lists = Candidates.from_lists([{5: 3, 6: 2, 7: 1, 8: 0}, {}, {1: 1}])
    wanted = Candidates.from_lists([{6: 1, 8: 1}, {1: 1}, {1: 1}])
    figures = accuracy(lists, wanted, k=3)
    second = 1 / np.log2(3)
    assert figures["ndcg"] == pytest.approx([second / (1 + second), 0, 1])
    assert figures["recall"].tolist() == figures["mrr"].tolist() == [0.5, 0, 1]
    assert figures["hit_rate"].tolist() == survival(lists, wanted).tolist() == [1, 0, 1]
    assert novelty(lists, np.full(9, 0.25)).tolist() == [2, 0, 2]


@given(st.permutations(range(12)))
def test_constant_scores_give_half_and_one_ndcg_in_any_row_order(order):
    assert auc(np.ones(12), np.array(order) < 4) == 0.5
    lists = Candidates.from_lists([dict.fromkeys(order, 1)]).best(5)
    assert accuracy(lists, Candidates.from_lists([{2: 1}]), 5)["ndcg"].tolist() == [0.5]


@given(st.lists(st.floats(width=32, allow_nan=False).filter(bool), max_size=60), st.integers(0, 70))
def test_best_is_a_stable_sort(scores, k):
    best = Candidates.from_lists([dict(enumerate(scores))]).best(k)
    assert best.items.tolist() == sorted(range(len(scores)), key=lambda item: -scores[item])[:k]


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=40))
def test_auc_equals_counting_pairs(rows):
    pairs = [(a > b) + (a == b) / 2 for a, yes in rows if yes for b, other in rows if not other]
    scores, labels = np.array(rows).reshape(-1, 2).T
    assert auc(scores, labels) == pytest.approx(np.mean(pairs) if pairs else np.nan, nan_ok=True)


def test_user_auc_weights_users_by_rows_and_skips_those_with_one_outcome():
    users, scores = np.array([0, 0, 1, 1, 1, 2]), np.array([1, 2, 3, 2, 1, 9])
    assert user_auc(users, scores, np.array([0, 1, 0, 1, 1, 1]))[0] == pytest.approx(2 / 5)


def test_log_loss_and_calibration_by_hand():
    chances, labels = np.array([0.2, 0.2, 0.8, 0.8]), np.array([0, 1, 1, 1])
    assert log_losses(chances, labels) == pytest.approx(-np.log([0.8, 0.2, 0.8, 0.8]))
    assert [(part["predicted"], part["actual"]) for part in calibration(chances, labels, 2)] == [(0.2, 0.5), (0.8, 1)]


def test_intervals_match_the_spread_when_a_users_rows_are_alike():
    random, users = np.random.default_rng(0), np.arange(150).repeat(8)
    covered, aucs, errors = [], [], []
    for _ in range(400):
        labels = (random.random(150) < 0.4)[users]
        scores = labels + random.normal(size=150)[users] + random.normal(0, 0.3, len(users))
        estimate = intervals.mean(scores, users)
        covered.append(estimate["low"] < 0.4 < estimate["high"])
        aucs.append(auc(scores, labels))
        errors.append(auc_error(users, scores, labels))
    assert 0.92 < np.mean(covered) < 0.98
    assert np.mean(errors) == pytest.approx(np.std(aucs), rel=0.12)
