"""A trained network as an ONNX graph that takes any number of requests and candidates."""

import logging
import warnings

import torch

from slatewise.nn.blocks import Network
from slatewise.nn.inputs import Inputs, Shape

REQUESTS, CANDIDATES = 3, 7  # an example size of 0 or 1 would be frozen into the graph


def export(network: Network, shape: Shape) -> bytes:
    example = Inputs(
        torch.arange(CANDIDATES) % REQUESTS,
        torch.zeros(REQUESTS, shape.request_fields, shape.width),
        torch.zeros(REQUESTS, shape.outputs),
        torch.zeros(REQUESTS, shape.request_numbers),
        torch.zeros(CANDIDATES, shape.candidate_fields, shape.width),
        torch.zeros(CANDIDATES, shape.outputs),
        torch.zeros(CANDIDATES, shape.candidate_numbers),
    )
    axes = {REQUESTS: torch.export.Dim("requests"), CANDIDATES: torch.export.Dim("candidates")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it reports each optional package that is absent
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
