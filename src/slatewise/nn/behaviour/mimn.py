"""MIMN (Pi et al., 2019): a memory of fixed size, which each event updates and which candidates only read."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from slatewise.core.arrays import Arrays, Floats, Ints
from slatewise.nn.behaviour.din import ActivationUnit
from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, off_grid, on_grid
from slatewise.nn.behaviour.recurrence import scanned
from slatewise.nn.inputs import Inputs, Shape
from slatewise.rank.history.memory import Unrolling
from slatewise.rank.history.recalled import Read


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(dim=-1, keepdim=True) + 1e-8).rsqrt()


def addressed(memory: Tensor, keys: Tensor) -> Tensor:
    """`[requests, keys, slots]`: a softmax of cosines. A key's last number is its sharpness."""
    cosines = _unit(keys[..., :-1]) @ _unit(memory).transpose(1, 2)
    return (cosines * (1 + nn.functional.softplus(keys[..., -1:]))).softmax(dim=2)


class Mimn(HistoryEncoder):
    """A state holds the memory, the induction unit's memory, the controller, its last read, and each slot's use.

    A state of zeros is that of a user with no events. The paper's transfer matrix reads the slots' summed use; here it
    reads their shares of it, which do not grow with the history.
    """

    def __init__(self, shape: Shape, span: int, slots: int, induced: int, utilisation: float) -> None:
        super().__init__(shape, span)
        size, self.slots, self.induced, self.utilisation = self.size, slots, induced, utilisation
        self.parts, self._loss = self.sizes(size, slots), torch.zeros(())
        self.initial = nn.Parameter(0.02 * torch.randn(slots * size))
        self.controller, self.heads = nn.GRUCell(2 * size, size), nn.Linear(size, 4 * size + 2)
        self.transfer, self.asking = nn.Linear(slots, slots * slots), nn.Linear(size, size + 1)
        self.induction, self.unit = nn.GRUCell(2 * size, size), ActivationUnit(size, 32, start=1.0)
        with torch.no_grad():  # at first each slot is a moving mean of the events that are written to it
            self.transfer.bias[:] = 4 * torch.eye(slots).flatten()
            for cell, event in ((self.controller, slice(size)), (self.induction, slice(size, None))):
                cell.weight_ih[2 * size :] = cell.bias_ih[:] = cell.bias_hh[:] = 0
                cell.weight_ih[2 * size :, event], cell.weight_hh[:] = torch.eye(size), 0.3 * cell.weight_hh
            self.induction.bias_ih[size : 2 * size] = 2.5
            self.heads.weight[-size:], self.heads.bias[:] = 0.1 * torch.eye(size), 0
            self.heads.bias[-2 * size : -size] = -2.5

    @staticmethod
    def sizes(size: int, slots: int) -> list[int]:
        return [slots * size, slots * size, size, size, slots]

    def _step(self, state: Tensor, event: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        size, slots = self.size, self.slots
        memory, channels, control, read, use = state.split(self.parts, dim=1)
        memory, channels = memory.unflatten(1, (slots, size)), channels.unflatten(1, (slots, size))
        control = self.controller(torch.cat([event, read], dim=1), control)
        keys, erase, add = self.heads(control)[:, None].split([2 * size + 2, size, size], dim=2)
        reading, writing = addressed(memory, keys.reshape(-1, 2, size + 1)).split(1, dim=1)
        read = (reading @ memory)[:, 0]
        transfer = self.transfer(use / use.sum(dim=1, keepdim=True).clamp(min=1)).unflatten(1, (slots, slots))
        writing = writing @ transfer.softmax(dim=2)
        memory = memory + writing.transpose(1, 2) * (add.tanh() - erase.sigmoid() * memory)

        most_read = reading[:, 0].topk(self.induced).indices[:, :, None]
        chosen = (most_read == torch.arange(slots)).to(state.dtype)  # [requests, induced, slots]
        given = torch.cat([chosen @ memory, event[:, None].expand(-1, self.induced, -1)], dim=2)
        before = chosen @ channels
        after = self.induction(given.flatten(0, 1), before.flatten(0, 1)).view_as(before)
        channels = channels + chosen.transpose(1, 2) @ (after - before)
        parts = memory.flatten(1), channels.flatten(1), control, read, use + writing[:, 0]
        return torch.where(present[:, None] > 0, torch.cat(parts, dim=1), state), present

    def _begun(self, state: Tensor) -> Tensor:
        fresh = state[:, -self.slots :].sum(dim=1, keepdim=True) == 0
        return torch.where(fresh, nn.functional.pad(self.initial, (0, sum(self.parts[1:]))), state)

    def advanced(self, given: Tensors) -> Tensor:
        """The "state" after the "events" that are "present"."""
        events = self.embedded(given["events"]).transpose(0, 1)
        return scanned(self._step, self._begun(given["state"]), events, given["present"].T)[0]

    def prepare(self, reads: Mapping[str, Read], requests: Ints, table: Floats) -> None:
        @torch.no_grad()
        def step(given: Arrays) -> Floats:
            return self.advanced({name: torch.from_numpy(array) for name, array in given.items()}).numpy()

        unrolling = reads["memory"].arrays
        assert isinstance(unrolling, Unrolling)
        unrolling.refresh(requests, step, table, self.shape.width)

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        state = self._begun(recalled["memory_state"])
        if "memory_events" in recalled:  # as in training
            before = state
            state = self.advanced({name: recalled[f"memory_{name}"] for name in ("state", "events", "present")})
            use = (state - before)[:, -self.slots :] / recalled["memory_present"].sum(dim=1, keepdim=True).clamp(min=1)
            self._loss = (use - use.mean(dim=1, keepdim=True)).square().sum(dim=1).mean()
        memory, channels = (part.unflatten(1, (self.slots, -1)) for part in state.split(self.parts, dim=1)[:2])
        read = off_grid(addressed(memory, on_grid(self.asking(targets), recalled)) @ memory, recalled)
        return [read, self.unit(channels, torch.ones_like(channels[:, :, 0]), targets, inputs.owners, recalled)]

    def side_loss(self, loss_of: Callable[[Tensor], Tensor]) -> Tensor:
        return self.utilisation * self._loss
