"""A ranker whose structure is found by search."""

from typing import Self

from pydantic import Field, model_validator
from torch import nn

from slatewise.core.errors import InputError
from slatewise.models.interaction import Fielded
from slatewise.nn.blocks import Wide
from slatewise.nn.cells import OPERATORS, Cell, Name, Node
from slatewise.nn.inputs import Shape
from slatewise.nn.search import Controller, Search
from slatewise.nn.trainer import seeded
from slatewise.rank.ranker import Lesson


class Enas(Fielded):
    """A linear model, and a graph of interaction operators that a controller finds with shared weights."""

    name = "enas"
    paper = "Pham et al., 2018"

    structure: list[Node] | None = Field(None, min_length=1, description="With one given, nothing is searched.")
    nodes: int = Field(3, ge=1, le=12)
    operators: list[Name] = Field(list(OPERATORS), min_length=1)
    search_epochs: int = Field(4, ge=2)

    @model_validator(mode="after")
    def _reads_only_earlier_nodes(self) -> Self:
        for node, (_, *inputs) in enumerate(self.structure or (), 1):
            if not all(0 <= earlier < node for earlier in inputs):
                raise ValueError(f"node {node} of the structure can read only nodes 0 to {node - 1}")
        return self

    def blocks(self, shape: Shape) -> list[nn.Module]:
        if self.structure:
            return [Wide(shape), Cell.fixed(shape, self.summaries, self.structure)]
        return [Wide(shape), Cell(shape, self.summaries, [self.operators] * self.nodes, range(self.nodes + 1))]

    def searched(self, lesson: Lesson) -> tuple[list[Node], Controller]:
        if not lesson.validation:
            raise InputError("enas has no validation examples to search with. Give it a structure.")
        with seeded(lesson.seed) as random:
            trainer, encoder, data = self.prepared(lesson, random)
            (cell,) = (block for block in trainer.network.blocks if isinstance(block, Cell))
            search = Search(trainer, cell, Controller(self.nodes, self.operators), random)
            held_out = self.labelled(encoder, lesson.validation)
            found = search.run(data, held_out, self.search_epochs, self.batch_for(lesson), lesson.progress)
        return found, search.controller

    def settled(self, lesson: Lesson) -> Self:
        return self if self.structure else self.changed(structure=self.searched(lesson)[0])
