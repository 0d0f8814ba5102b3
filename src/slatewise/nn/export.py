"""A trained network as an ONNX graph that takes any number of requests and candidates."""

import logging
import warnings
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Array, Arrays
from slatewise.nn.behaviour.encoder import Tensors
from slatewise.nn.inputs import Inputs
from slatewise.nn.network import Network

Axes = Mapping[str, tuple[str, ...]]  # by input: the leading axes whose sizes vary

AXES = {name: ("requests" if "request" in name else "candidates",) for name in Inputs._fields}


class _Named(torch.nn.Module):
    def __init__(self, owner: torch.nn.Module, function: Callable[[Tensors], Tensor], names: list[str]) -> None:
        super().__init__()
        self.owner, self.function, self.names = owner, function, names

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.function(dict(zip(self.names, tensors, strict=True)))


def export(owner: torch.nn.Module, function: Callable[[Tensors], Tensor], like: Tensors, axes: Axes) -> Array:
    """A function of the owner's weights, and of those tensors in `like` that have `axes`."""
    names = [name for name in like if name in axes]
    varying = dict.fromkeys(axis for name in names for axis in axes[name])
    sizes = {axis: 3 + 2 * number for number, axis in enumerate(varying)}  # 0 or 1 would be frozen into the graph
    shapes = {name: (*map(sizes.__getitem__, axes[name]), *like[name].shape[len(axes[name]) :]) for name in names}
    for noisy in ("torch.onnx", "torch.export", "onnxscript"):  # they report absent packages and skipped shortcuts
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _Named(owner, function, names).eval(),
            tuple(
                torch.zeros(shapes[name], dtype=None if like[name].is_floating_point() else torch.int64)
                for name in names
            ),
            input_names=names,
            dynamic_shapes=(tuple(dict.fromkeys(range(len(axes[name])), torch.export.Dim.DYNAMIC) for name in names),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with paths from the machine that trained it
    return np.frombuffer(program.model_proto.SerializeToString(), np.uint8)


def export_network(network: Network, inputs: Inputs, recalled: Tensors, axes: Axes) -> Array:
    """`inputs` and `recalled` are of any batch."""

    def logits(tensors: Tensors) -> Tensor:
        return network.forward(Inputs(*(tensors[name] for name in Inputs._fields)), tensors)

    return export(network, logits, {**inputs._asdict(), **recalled}, {**AXES, **axes})


def dense_arrays(stack: torch.nn.Module) -> Arrays:
    """A plain stack's weights, for `slatewise.core.dense`. Unlike a graph, they take no seconds to export."""
    linear = [module for module in stack.modules() if isinstance(module, torch.nn.Linear)]
    return {
        f"{number}/{name}": weights.detach().numpy().copy()
        for number, layer in enumerate(linear)
        for name, weights in layer.named_parameters()
    }
