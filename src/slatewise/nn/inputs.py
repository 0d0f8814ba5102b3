"""What every block of a network is given."""

from typing import NamedTuple

from torch import Tensor


class Inputs(NamedTuple):
    """A batch of requests. What belongs to a request is there once, however many candidates it has."""

    owners: Tensor  # [candidates]: the request of each
    request_vectors: Tensor  # [requests, fields, width]
    request_linear: Tensor  # [requests, labels]: the sum of its fields' linear weights
    request_numbers: Tensor  # [requests, numbers]
    candidate_vectors: Tensor  # [candidates, fields, width]
    candidate_linear: Tensor  # [candidates, labels]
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
    labels: int
    outputs: int  # that a block gives: one logit for each label, or as many numbers as a head asks for
    traits: int = 0  # how many of the candidate's fields, the first ones, also describe the events of a history
    interests: int = 0  # fields that a history encoder adds to the candidate's
    pictures: int = 0  # numbers in the vector of an image, for an encoder that reads those

    @property
    def parts(self) -> dict[str, int]:
        """How many numbers each dense tensor of `Inputs` holds in a row, the request's first. None is empty."""
        sizes = {
            "request_vectors": self.request_fields * self.width,
            "request_numbers": self.request_numbers,
            "candidate_vectors": self.candidate_fields * self.width,
            "candidate_numbers": self.candidate_numbers,
        }
        return {name: size for name, size in sizes.items() if size}

    @property
    def after_history(self) -> "Shape":
        return self._replace(candidate_fields=self.candidate_fields + self.interests, interests=0)

    @property
    def flat(self) -> int:
        return sum(self.parts.values())
