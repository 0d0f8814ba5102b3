"""A trained network as an ONNX graph that takes any number of requests and candidates."""

import logging
import warnings

import torch

from slatewise.core.arrays import Arrays
from slatewise.nn.inputs import Inputs, Shape
from slatewise.nn.network import Network

REQUESTS, CANDIDATES = 3, 7  # an example size of 0 or 1 would be frozen into the graph


def export(network: Network, shape: Shape) -> bytes:
    example = Inputs(
        torch.arange(CANDIDATES) % REQUESTS,
        torch.zeros(REQUESTS, shape.request_fields, shape.width),
        torch.zeros(REQUESTS, shape.labels),
        torch.zeros(REQUESTS, shape.request_numbers),
        torch.zeros(CANDIDATES, shape.candidate_fields, shape.width),
        torch.zeros(CANDIDATES, shape.labels),
        torch.zeros(CANDIDATES, shape.candidate_numbers),
    )
    axes = {REQUESTS: torch.export.Dim("requests"), CANDIDATES: torch.export.Dim("candidates")}
    for noisy in ("torch.onnx", "onnxscript"):  # they report each absent optional package, and each skipped shortcut
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(example),
            input_names=Inputs._fields,
            dynamic_shapes=(tuple({0: axes[len(tensor)]} for tensor in example),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with paths from the machine that trained it
    graph: bytes = program.model_proto.SerializeToString()
    return graph


def dense_arrays(stack: torch.nn.Module) -> Arrays:
    """A plain stack's weights, for `slatewise.core.dense`. Unlike a graph, they take no seconds to export."""
    linear = [module for module in stack.modules() if isinstance(module, torch.nn.Linear)]
    return {
        f"{number}/{name}": weights.detach().numpy().copy()
        for number, layer in enumerate(linear)
        for name, weights in layer.named_parameters()
    }
