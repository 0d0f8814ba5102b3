"""The one training loop."""

from copy import deepcopy
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from slatewise.core.arrays import Floats
from slatewise.core.progress import SILENT, Progress
from slatewise.core.ragged import spans
from slatewise.nn.blocks import Network
from slatewise.nn.embedding import Table
from slatewise.nn.inputs import Inputs, Shape
from slatewise.rank.encoding import Encoded
from slatewise.rank.network import network_inputs

Precision = Literal["auto", "bf16", "fp32"]
Labelled = tuple[Encoded, Floats]  # labels are [candidates, outputs]

CHECKS = 2  # validations in each epoch: a model with ids is often at its best within the first
PATIENCE = 3  # checks


def has_bf16() -> bool:
    """Whether the processor multiplies bf16 itself. Where it is emulated it is slower than fp32."""
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


class Trainer:
    def __init__(
        self, network: Network, table: Table, shape: Shape, rate: float, decay: float, precision: Precision
    ) -> None:
        self.network, self.table, self.shape, self.rate, self.decay = network, table, shape, rate, decay
        self.bf16 = precision == "bf16" or (precision == "auto" and has_bf16())
        # glibc hands large freed blocks back to the system, and each step would fault them in again. Freeing
        # one block this size raises its threshold for that above anything a step allocates.
        np.empty(31 << 20, np.uint8)
        self.optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)

    def inputs(self, batch: Encoded) -> Inputs:
        embedded = self.shape.request_fields, self.shape.candidate_fields
        arrays = network_inputs(batch, self.table.weights, embedded, self.shape.outputs)
        return Inputs(**{name: torch.from_numpy(array) for name, array in arrays.items()})

    def _logits(self, inputs: Inputs) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, self.bf16):  # the weights themselves stay fp32
            logits: Tensor = self.network(*inputs)
        return logits

    def step(self, batch: Encoded, labels: Floats) -> None:
        inputs = self.inputs(batch)
        sides = [
            (batch.request.rows, inputs.request_vectors, inputs.request_linear),
            (batch.candidate.rows, inputs.candidate_vectors, inputs.candidate_linear),
        ]
        sides = [side for side in sides if side[0].size]
        for _, vectors, linear in sides:
            vectors.requires_grad_(), linear.requires_grad_()
        binary_cross_entropy_with_logits(self._logits(inputs), torch.from_numpy(labels)).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        gradients = [(rows, _gradient(vectors), _gradient(linear)) for rows, vectors, linear in sides]
        self.table.step(gradients, self.rate, self.decay)

    def run(self, data: Labelled, order: np.ndarray, batch_size: int) -> None:
        """One step for each batch of the given requests."""
        encoded, labels = data
        labels, done = labels[spans(encoded.offsets[order], encoded.offsets[order + 1])[1]], 0
        self.network.train()
        for batch in encoded.batches(order, batch_size):
            self.step(batch, labels[done : (done := done + batch.offsets[-1])])

    def predict(self, encoded: Encoded) -> Floats:
        """Logits `[candidates, outputs]`."""
        self.network.eval()
        with torch.no_grad():
            batches = encoded.batches(np.arange(len(encoded.offsets) - 1), 4_096)
            return torch.cat([self._logits(self.inputs(batch)) for batch in batches]).numpy()

    def fit(
        self,
        data: Labelled,
        validation: Labelled | None,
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
            parts = parts or np.array_split(random.permutation(len(data[0].offsets) - 1), CHECKS)
            if len(part := parts.pop()):
                self.run(data, part, batch_size)
            if validation:
                logits, labels = (torch.from_numpy(self.predict(validation[0])), torch.from_numpy(validation[1]))
                if (loss := binary_cross_entropy_with_logits(logits, labels).item()) < best_loss:
                    best_loss, best_round = loss, done
                    best_state = deepcopy(self.network.state_dict()), self.table.weights.copy()
        if best_state:
            self.network.load_state_dict(best_state[0])
            self.table.weights = best_state[1]
        return best_round


def _gradient(leaf: Tensor) -> Floats:
    """Zero for an input that the network does not use."""
    return (torch.zeros_like(leaf) if leaf.grad is None else leaf.grad).contiguous().numpy()
