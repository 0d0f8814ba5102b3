"""Our way of running trees gives what LightGBM's does."""

import lightgbm
import numpy as np
import pytest

from slatewise.rank.forest import Forest


def rows(count, seed, missing):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(count, 5)).astype(np.float32)
    matrix[:, 3], matrix[:, 4] = random.integers(0, 64, count), random.integers(-2, 3, count) * 1e-3
    matrix[random.random(count) < 0.05, 2] = np.inf
    matrix[:, missing] = np.where(random.random((count, len(missing))) < 0.2, np.nan, matrix[:, missing])
    return matrix


@pytest.mark.parametrize(("leaves", "signal"), [(2, 1), (31, 1), (300, 1), (31, 0)])
def test_numbers_categories_and_gaps_go_the_same_way(leaves, signal):
    matrix = rows(5_000, 0, [0, 2, 3])
    known = np.nan_to_num(matrix, nan=2, posinf=-2)
    labels = signal * (known[:, 0] * known[:, 1] + known[:, 2] + (known[:, 3] % 3 == 0) + 500 * known[:, 4])
    options = {"num_leaves": leaves, "min_data_in_leaf": 3, "min_data_per_group": 3, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(matrix, labels, categorical_feature=[3]), 30)
    asked = np.concatenate([matrix[:300], rows(700, 1, [0, 1, 2, 3, 4])])  # with gaps where training had none
    forest = Forest.of([booster.model_to_string()] * 2)
    assert forest(asked) == pytest.approx(2 * booster.predict(asked), abs=1e-9)
    assert forest(asked[:0]).shape == (0,)
