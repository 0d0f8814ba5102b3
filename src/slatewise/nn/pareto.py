"""Pareto-efficient weights for several losses (PE-LTR; Lin et al., 2019)."""

from itertools import product

import numpy as np

from slatewise.core.arrays import Doubles


def pareto_weights(gram: Doubles, least: Doubles) -> Doubles:
    """The weights that make the summed gradient shortest, add up to 1, and are each at least their bound.

    `gram` holds the inner products of the losses' gradients. The paper solves without the bounds and projects,
    which can miss the optimum of three or more losses. Here it is solved for every set of weights left free.
    """
    count, gram = len(least), gram / max(float(np.trace(gram)), 1e-300)
    free = np.array(list(product([False, True], repeat=count))[1:])
    systems = np.zeros((len(free), count + 1, count + 1))
    systems[:, :count, :count] = np.where(free[:, :, None] & free[:, None], gram + 1e-9 * np.eye(count), np.eye(count))
    systems[:, :count, count] = systems[:, count, :count] = free
    sides = np.column_stack([free * -(gram @ least), np.full(len(free), 1 - least.sum())])
    above = np.linalg.solve(systems, sides[:, :, None])[:, :count, 0]
    weights = least + above[(above >= -1e-9).all(axis=1)].clip(0)
    return np.asarray(weights[np.einsum("si,ij,sj->s", weights, gram, weights).argmin()])
