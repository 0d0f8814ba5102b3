"""The one training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from slatewise.core.arrays import Codes, Floats, Ints
from slatewise.core.progress import SILENT, Progress
from slatewise.nn.embedding import Table

Precision = Literal["auto", "bf16", "fp32"]
Data = TypeVar("Data")

CHECKS = 2  # validations in each epoch: a model with ids is often at its best within the first
PATIENCE = 3  # checks
LEAST_STEPS = 100  # in an epoch: a small log gets smaller batches


def has_bf16() -> bool:
    """Whether the processor multiplies bf16 itself. Where it is emulated it is slower than fp32."""
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


class Lookup(NamedTuple):
    """Rows of the table, and the leaves of the graph that hold what was read from them."""

    rows: Codes  # [count, fields]
    vectors: Tensor  # [count, embedded fields, width]
    linear: Tensor  # [count, outputs]


class Loss(NamedTuple):
    mean: Tensor
    examples: int
    lookups: Sequence[Lookup] = ()


def batch_size_for(examples: int, most: int) -> int:
    return min(most, max(examples // LEAST_STEPS, 64))


class Trainer(ABC, Generic[Data]):
    """A subclass says only what a batch's loss is."""

    def __init__(
        self, network: nn.Module, table: Table, rate: float, decay: float = 0, precision: Precision = "fp32"
    ) -> None:
        self.network, self.table, self.rate, self.decay = network, table, rate, decay
        self.bf16 = precision == "bf16" or (precision == "auto" and has_bf16())
        # glibc hands large freed blocks back to the system, and each step would fault them in again. Freeing
        # one block this size raises its threshold for that above anything a step allocates.
        np.empty(31 << 20, np.uint8)
        self.optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)

    @abstractmethod
    def size(self, data: Data) -> int:
        """How many units there are to shuffle."""

    @abstractmethod
    def losses(self, data: Data, order: Ints, batch_size: int) -> Iterator[Loss]:
        """One for each batch of the given units. Each is worked out only when it is asked for."""

    def forward(self, *inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, self.bf16):  # the weights themselves stay fp32
            outputs: Tensor = self.network(*inputs)
        return outputs

    def run(self, data: Data, order: Ints, batch_size: int) -> None:
        """One step for each batch."""
        self.network.train()
        for loss in self.losses(data, order, batch_size):
            loss.mean.backward()
            self.optimiser.step()
            self.optimiser.zero_grad()
            gradients = [(rows, _gradient(vectors), _gradient(linear)) for rows, vectors, linear in loss.lookups]
            self.table.step(gradients, self.rate, self.decay)

    def measure(self, data: Data) -> float:
        """The mean loss."""
        self.network.eval()
        with torch.no_grad():
            parts = [(loss.mean.item(), loss.examples) for loss in self.losses(data, np.arange(self.size(data)), 4_096)]
        return sum(mean * count for mean, count in parts) / sum(count for _, count in parts)

    def fit(
        self,
        data: Data,
        validation: Data | None,
        rounds: int,
        batch_size: int,
        random: np.random.Generator,
        progress: Progress = SILENT,
        title: str = "",
    ) -> int:
        """Train for up to `rounds` parts of an epoch. Keeps the state that validated best, and returns its round."""
        best_loss, best_round, best_state = np.inf, rounds, None
        parts: list[np.ndarray] = []
        for done in progress.track(range(1, rounds + 1), title):
            if best_state and done > best_round + PATIENCE:
                continue
            parts = parts or np.array_split(random.permutation(self.size(data)), CHECKS)
            if len(part := parts.pop()):
                self.run(data, part, batch_size)
            if validation is not None and (loss := self.measure(validation)) < best_loss:
                best_loss, best_round = loss, done
                best_state = deepcopy(self.network.state_dict()), self.table.weights.copy()
        if best_state:
            self.network.load_state_dict(best_state[0])
            self.table.weights = best_state[1]
        return best_round

    def fit_holding_out(self, part: Callable[[Ints], Data], count: int, epochs: int, batch_size: int) -> None:
        """Train on examples in time order, stopping early by the last tenth. `part` makes data of some of them."""
        learning, held_out = np.split(np.arange(count), [count - count // 10])
        if len(held_out):
            size = batch_size_for(count, batch_size)
            self.fit(part(learning), part(held_out), epochs * CHECKS, size, np.random.default_rng(0))


def _gradient(leaf: Tensor) -> Floats:
    """Zero for an input that the network does not use."""
    return (torch.zeros_like(leaf) if leaf.grad is None else leaf.grad).contiguous().numpy()
