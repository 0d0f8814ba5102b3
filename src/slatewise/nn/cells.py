"""A block made of nodes, each an operator on two earlier ones: what a structure search chooses among.

Every node is `[candidates, fields, width]`. Node 0 is the fields themselves.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from slatewise.nn.blocks import Fields
from slatewise.nn.inputs import Inputs, Shape
from slatewise.nn.interactions import Excitation, FieldAttention

Name = Literal["skip", "sum", "hadamard", "inner", "bilinear", "cross", "senet", "attention", "mlp"]
Node = tuple[Name, int, int]  # an operator, and the nodes that it reads

HIDDEN = 64


def _others(fields: Tensor) -> Tensor:
    """For each field the sum of the rest, so that one product pairs it with all of them."""
    return fields.sum(dim=1, keepdim=True) - fields


def _narrow(size: int, *middle: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(size, HIDDEN), *middle, nn.Linear(HIDDEN, size))


Weights = Callable[[int, int], nn.Module]
Rule = Callable[[nn.Module, Tensor, Tensor], Tensor]

# For each operator: its weights, given the number of fields and their width; and what it does with two nodes.
OPERATORS: dict[Name, tuple[Weights, Rule]] = {
    "skip": (nn.Identity, lambda _, a, b: a),
    "sum": (nn.Identity, lambda _, a, b: a + b),
    "hadamard": (nn.Identity, lambda _, a, b: a * _others(b)),
    "inner": (lambda fields, width: nn.Linear(fields, width), lambda own, a, b: own(a @ b.transpose(1, 2))),
    "bilinear": (lambda fields, width: nn.Linear(width, width, False), lambda own, a, b: own(a) * _others(b)),
    "cross": (lambda fields, width: _narrow(fields * width), lambda own, a, b: a * own(b).view_as(a) + b),
    "senet": (lambda fields, width: Excitation(fields), lambda own, a, b: a * own(b)[:, :, None]),
    "attention": (lambda fields, width: FieldAttention(width, 1, width), lambda own, a, b: own(a + b)),
    "mlp": (lambda fields, width: _narrow(fields * width, nn.ReLU()), lambda own, a, b: own(a + b).view_as(a)),
}


class Cell(nn.Module):
    """It holds weights for each node's `choices`, and runs the `structure` that is set. Loose ends give its output."""

    def __init__(self, shape: Shape, summaries: int, choices: Sequence[Sequence[Name]], ends: Sequence[int]) -> None:
        """`ends` are the nodes that may be loose."""
        super().__init__()
        self.fields, self.structure = Fields(shape, summaries), list[Node]()
        count, slots = self.fields.count, [(node, name) for node, own in enumerate(choices, 1) for name in own]
        self.weights = nn.ModuleDict({f"{node} {name}": OPERATORS[name][0](count, shape.width) for node, name in slots})
        self.outputs = nn.ModuleDict(
            {f"{node} {name}": nn.Linear(count * shape.width, shape.outputs) for node, name in slots if node in ends}
        )

    @classmethod
    def fixed(cls, shape: Shape, summaries: int, structure: Sequence[Node]) -> "Cell":
        cell = cls(shape, summaries, [[name] for name, *_ in structure], loose_ends(structure))
        cell.structure = list(structure)
        return cell

    def forward(self, inputs: Inputs) -> Tensor:
        nodes, ends, outputs = [self.fields(inputs)], loose_ends(self.structure), []
        for node, (name, first, second) in enumerate(self.structure, 1):
            made = OPERATORS[name][1](self.weights[f"{node} {name}"], nodes[first], nodes[second])
            nodes.append(made.to(nodes[0].dtype))
            if node in ends:
                outputs.append(self.outputs[f"{node} {name}"](made.flatten(1)))
        return torch.stack(outputs).sum(dim=0)


def loose_ends(structure: Sequence[Node]) -> list[int]:
    """The nodes that no later one reads."""
    read = {node for name, first, second in structure for node in ([first] if name == "skip" else [first, second])}
    return [node for node in range(1, len(structure) + 1) if node not in read]
