"""The one training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from slatewise.core.arrays import Codes, Ints
from slatewise.core.errors import InputError
from slatewise.core.progress import SILENT, Progress
from slatewise.nn.embedding import Gradient, Table
from slatewise.nn.optimisers import for_layers

Precision = Literal["auto", "bf16", "fp32"]
Data = TypeVar("Data")

CHECKS = 2  # validations in each epoch: a model with ids is often at its best within the first
PATIENCE = 3  # checks
LEAST_STEPS = 100  # in an epoch: a small log gets smaller batches


def has_bf16() -> bool:
    """Whether the processor multiplies bf16 itself. Where it is emulated it is slower than fp32."""
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


@contextmanager
def seeded(seed: int) -> Iterator[np.random.Generator]:
    """Seeds torch, and afterwards leaves the caller's own random numbers as they were."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)


class Lookup(NamedTuple):
    """Rows of the table, and the leaves of the graph that hold what was read from them."""

    rows: Codes  # [count, fields]
    vectors: Tensor  # [count, embedded fields, width]
    linear: Tensor  # [count, outputs]


class Loss(NamedTuple):
    mean: Tensor
    examples: int
    lookups: Sequence[Lookup] = ()
    share: float = 1  # of its batch, where that is worked through in pieces
    last: bool = True  # of those pieces


def batch_size_for(examples: int, most: int) -> int:
    return min(most, max(examples // LEAST_STEPS, 64))


class Trainer(ABC, Generic[Data]):
    """A subclass says only what a batch's loss is."""

    memory: float = 0  # of a moving average of the layers' weights, which is what is validated and kept
    reach: int = 20  # that average goes back no further than about one step in this many
    patience: ClassVar[int] = 0  # steps, as well as checks: a few are too short a wait on a plateau
    regularisation: float = 0  # of the table, as `Table.step` takes it

    def __init__(
        self, network: nn.Module, table: Table, rate: float, decay: float = 0, precision: Precision = "fp32"
    ) -> None:
        self.network, self.table, self.rate, self.decay = network, table, rate, decay
        self.bf16 = precision == "bf16" or (precision == "auto" and has_bf16())
        # glibc hands large freed blocks back to the system, and each step would fault them in again. Freeing
        # one block this size raises its threshold for that above anything a step allocates.
        np.empty(31 << 20, np.uint8)
        self.optimiser = for_layers(table.optimiser, network.parameters(), rate)
        self._weights = [weight.detach() for weight in network.parameters()]
        self._averages, self._steps, self._stride = [weight.clone() for weight in self._weights], 0, 1

    @abstractmethod
    def size(self, data: Data) -> int:
        """How many units there are to shuffle."""

    @abstractmethod
    def losses(self, data: Data, order: Ints, batch_size: int) -> Iterator[Loss]:
        """One for each batch of the given units. Each is worked out only when it is asked for."""

    def forward(self, *inputs: object) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, self.bf16):  # the weights themselves stay fp32
            outputs: Tensor = self.network(*inputs)
        return outputs

    def run(self, data: Data, order: Ints, batch_size: int) -> None:
        """One step for each batch."""
        self.network.train()
        gradients: list[Gradient] = []
        for loss in self.losses(data, order, batch_size):
            (loss.share * loss.mean).backward()
            leaves = [leaf for lookup in loss.lookups for leaf in lookup[1:]]
            gradients += as_gradients(loss.lookups, [torch.zeros_like(x) if x.grad is None else x.grad for x in leaves])
            if not loss.last:
                continue
            self.optimiser.step()
            self.optimiser.zero_grad()
            self.table.step(gradients, self.rate, self.decay, self.regularisation)
            gradients.clear()
            self._steps += 1
            if self.memory and not self._steps % self._stride:  # short at first, so that the start is soon forgotten
                pace = min(self._stride * max(1 - self.memory, self.reach / (self._steps + self.reach - 1)), 1)
                torch._foreach_lerp_(self._averages, self._weights, pace)

    def average_too(self, weights: Tensor) -> None:
        """Such as the whole table. Large ones are averaged only every few steps."""
        self._weights.append(weights)
        self._averages.append(weights.clone())
        self._stride = min(1 + weights.numel() // 1_000_000, 20)

    def slow_down(self, factor: float) -> None:
        self.rate *= factor
        for group in self.optimiser.param_groups:
            group["lr"] = self.rate

    def swap_average(self) -> None:
        """Put the moving average in the network's place, or back."""
        for weight, average in zip(self._weights, self._averages, strict=True) if self.memory else ():
            kept = weight.clone()
            weight.copy_(average)
            average.copy_(kept)

    def measure(self, data: Data, units: Ints | None = None) -> float:
        """The mean loss, of all the data by default."""
        self.network.eval()
        order = np.arange(self.size(data)) if units is None else units
        with torch.no_grad():
            parts = [(loss.mean.item(), loss.examples) for loss in self.losses(data, order, 4_096)]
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
        best_loss, best_round, best_step, best_state = np.inf, rounds, 0, None
        parts: list[np.ndarray] = []
        for done in progress.track(range(1, rounds + 1), title):
            if best_state and done > best_round + PATIENCE and self._steps >= best_step + self.patience:
                continue
            parts = parts or np.array_split(random.permutation(self.size(data)), CHECKS)
            if len(part := parts.pop()):
                self.run(data, part, batch_size)
            self.swap_average()
            if validation is not None and (loss := self.measure(validation)) < best_loss:
                best_loss, best_round, best_step = loss, done, self._steps
                best_state = deepcopy(self.network.state_dict()), self.table.weights.copy()
            self.swap_average()
        self.swap_average()
        if best_state:
            self.network.load_state_dict(best_state[0])
            self.table.weights[:] = best_state[1]
        if not (all(weight.isfinite().all() for weight in self._weights) and np.isfinite(self.table.weights).all()):
            raise InputError(f"{title or 'Training'} diverged. Lower its learning_rate.")
        return best_round

    def fit_holding_out(self, part: Callable[[Ints], Data], count: int, epochs: int, batch_size: int) -> None:
        """Train on examples in time order, stopping early by the last tenth. `part` makes data of some of them."""
        learning, held_out = np.split(np.arange(count), [count - count // 10])
        if len(held_out):
            size = batch_size_for(count, batch_size)
            self.fit(part(learning), part(held_out), epochs * CHECKS, size, np.random.default_rng(0))


def as_gradients(lookups: Sequence[Lookup], found: Sequence[Tensor]) -> list[Gradient]:
    """For the table, from the gradients of each lookup's two leaves in turn."""
    arrays = [
        (each.view(torch.uint16) if each.dtype == torch.bfloat16 else each).contiguous().numpy() for each in found
    ]
    return list(zip((lookup.rows for lookup in lookups), arrays[::2], arrays[1::2], strict=True))
