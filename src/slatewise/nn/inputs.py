"""What every block of a network is given."""

from typing import NamedTuple

from torch import Tensor


class Inputs(NamedTuple):
    """A batch of requests. What belongs to a request is there once, however many candidates it has."""

    owners: Tensor  # [candidates]: the request of each
    request_vectors: Tensor  # [requests, fields, width]
    request_linear: Tensor  # [requests, outputs]: the sum of its fields' linear weights
    request_numbers: Tensor  # [requests, numbers]
    candidate_vectors: Tensor  # [candidates, fields, width]
    candidate_linear: Tensor  # [candidates, outputs]
    candidate_numbers: Tensor  # [candidates, numbers]

    def to_candidates(self, values: Tensor) -> Tensor:
        """`[requests, ...]` as `[candidates, ...]`."""
        return values.index_select(0, self.owners)


class Shape(NamedTuple):
    """The sizes that a block needs to make its weights."""

    request_fields: int
    request_numbers: int
    candidate_fields: int
    candidate_numbers: int
    width: int
    outputs: int
