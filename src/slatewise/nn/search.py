"""Structure search with shared weights (ENAS; Pham et al., 2018)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from slatewise.core.arrays import Ints
from slatewise.core.progress import Progress
from slatewise.nn.cells import Cell, Name, Node
from slatewise.nn.ranking import Labelled, Ranking

SIZE = 32  # of the controller's state
UPDATES, SAMPLES = 8, 6  # of the controller in each round, and children judged for each
FINALISTS = 12
JUDGED_ON = 4_096  # validation candidates, about
ENTROPY, MEMORY, RATE = 0.03, 0.7, 0.01


class Controller(nn.Module):
    """An LSTM that writes a structure one choice at a time: for each node, its two inputs and its operator."""

    def __init__(self, nodes: int, operators: Sequence[Name]) -> None:
        super().__init__()
        self.operators, sizes = operators, [n for node in range(1, nodes + 1) for n in (node, node, len(operators))]
        self.cell = nn.LSTMCell(SIZE, SIZE)
        self.choosers = nn.ModuleList(nn.Linear(SIZE, size) for size in sizes)
        self.chosen = nn.ModuleList(nn.Embedding(size, SIZE) for size in sizes)

    def forward(self, count: int) -> tuple[list[list[Node]], Tensor, Tensor]:
        """So many structures, with the log probability and the entropy of each."""
        last, state, choices = torch.zeros(count, SIZE), None, []
        likelihoods, entropies = torch.zeros(count), torch.zeros(count)
        for chooser, chosen in zip(self.choosers, self.chosen, strict=True):
            state = self.cell(last, state)
            policy = Categorical(logits=chooser(state[0]), validate_args=False)
            choices.append(policy.sample())
            likelihoods, entropies = likelihoods + policy.log_prob(choices[-1]), entropies + policy.entropy()
            last = chosen(choices[-1])
        written = torch.stack(choices, dim=1).unflatten(1, (-1, 3)).tolist()
        return [[(self.operators[name], a, b) for a, b, name in own] for own in written], likelihoods, entropies


class Search:
    """Takes turns: the shared weights learn on training batches, and the controller from validation losses."""

    def __init__(self, trainer: Ranking, cell: Cell, controller: Controller, random: np.random.Generator) -> None:
        self.trainer, self.cell, self.controller, self.random = trainer, cell, controller, random
        self.optimiser = torch.optim.Adam(controller.parameters(), RATE)

    def train_weights(self, data: Labelled, units: Ints, batch_size: int) -> None:
        """Each step trains one sampled child, and leaves every other operator as it was."""
        steps = max(len(data.labels) * len(units) // (self.trainer.size(data) * batch_size), 1)
        for structure, batch in zip(self.controller(steps)[0], np.array_split(units, steps), strict=True):
            self.cell.structure = structure
            if len(batch):
                self.trainer.run(data, batch, len(data.labels))

    def loss(self, structure: list[Node], validation: Labelled, units: Ints | None = None) -> float:
        self.cell.structure = structure
        return self.trainer.measure(validation, units)

    def train_controller(self, validation: Labelled) -> None:
        """REINFORCE, against a moving average of the reward. All of a round's children meet the same examples."""
        size, baseline = self.trainer.size(validation), None
        units = self.random.permutation(size)[: max(size * JUDGED_ON // len(validation.labels), 1)]
        for _ in range(UPDATES):
            structures, likelihoods, entropies = self.controller(SAMPLES)
            rewards = torch.tensor([-self.loss(structure, validation, units) for structure in structures])
            baseline = rewards.mean() if baseline is None else MEMORY * baseline + (1 - MEMORY) * rewards.mean()
            advantages = rewards - baseline
            advantages = advantages / (advantages.square().mean().sqrt() + 1e-9)
            self.optimiser.zero_grad()
            (-(advantages * likelihoods + ENTROPY * entropies).mean()).backward()
            self.optimiser.step()

    def run(self, data: Labelled, validation: Labelled, epochs: int, batch_size: int, progress: Progress) -> list[Node]:
        """The best of the controller's last samples. It waits an epoch, while the shared weights mean nothing."""
        for epoch in progress.track(range(epochs), "Searching for a structure"):
            for units in np.array_split(self.random.permutation(self.trainer.size(data)), 2):
                self.train_weights(data, units, batch_size)
                if epoch:
                    self.train_controller(validation)
        finalists: list[list[Node]] = self.controller(FINALISTS)[0]
        return min(finalists, key=lambda structure: self.loss(structure, validation))
