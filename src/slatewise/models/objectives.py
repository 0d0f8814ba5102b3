"""Rankers that differ in how several labels share a network. Each is a head over any other preset's blocks."""

from graphlib import CycleError, TopologicalSorter
from typing import Self

from pydantic import Field
from torch import nn

from slatewise.core.errors import InputError, quoted
from slatewise.data.names import is_measure
from slatewise.models.wrapping import Wrapping
from slatewise.nn import heads
from slatewise.nn.blocks import SplitLinear
from slatewise.nn.inputs import Shape
from slatewise.nn.preset import Layers, Preset
from slatewise.rank.ranker import Lesson
from slatewise.rank.value import by_label, label_named

FOLLOWING = 0.95  # of a label's positives must have another, for it to be taken as following that one


class Headed(Wrapping):
    """With no body, the head reads the inputs."""

    level = 2

    hidden: Layers = (128, 64)
    dropout: float = Field(0, ge=0, lt=1)

    def body_of(self) -> Preset:
        return self._body or self

    def blocks(self, shape: Shape) -> list[nn.Module]:
        return [SplitLinear(shape, shape.outputs)]


class SharedBottom(Headed):
    """Layers that all labels share, then a tower for each."""

    name = "shared-bottom"
    paper = "Caruana, 1997"

    tower: Layers = (32,)

    def head(self, labels: list[str]) -> heads.Head:
        return heads.SharedBottom(len(labels), self.hidden, self.tower, self.dropout)


class Mmoe(Headed):
    """Shared experts, which each label mixes by a gate of its own."""

    name = "mmoe"
    paper = "Ma et al., 2018"

    experts: int = Field(4, ge=2, le=64)
    tower: Layers = (32,)

    def head(self, labels: list[str]) -> heads.Head:
        return heads.Extraction(len(labels), self.experts, 0, 1, self.hidden, self.tower, self.dropout)


class Ple(Headed):
    """Levels of experts, some shared and some private to a label."""

    name = "ple"
    paper = "Tang et al., 2020"

    hidden: Layers = (64,)
    experts: int = Field(2, ge=1, le=64, description="Shared ones, in each level.")
    private: int = Field(1, ge=1, le=64, description="Experts of each label's own, in each level.")
    levels: int = Field(2, ge=1, le=8)
    tower: Layers = (32,)

    def head(self, labels: list[str]) -> heads.Head:
        sizes = self.experts, self.private, self.levels
        return heads.Extraction(len(labels), *sizes, self.hidden, self.tower, self.dropout)


class Esmm(Headed):
    """The chance of a purchase as that of a click, times that of a purchase after it."""

    name = "esmm"
    paper = "Ma et al., 2018"

    follows: dict[str, str] | None = Field(None, description="By label: the one it comes after; read from the log.")

    def check(self, labels: list[str]) -> None:
        super().check(labels)
        self.head(labels)

    def settled(self, lesson: Lesson) -> Self:
        if self.follows is not None:
            return super().settled(lesson)
        happened = (lesson.examples.labels > 0)[(lesson.examples.counts > 0).all(axis=1)]
        flags = {label: own for label, own in zip(lesson.value, happened.T, strict=True) if not is_measure(label)}
        follows, commoner = {}, list[str]()
        for label in sorted(flags, key=lambda label: -int(flags[label].sum())):
            for other in commoner if flags[label].any() else ():  # the rarest that it follows is named last
                if flags[other][flags[label]].mean() >= FOLLOWING:
                    follows[label] = other
            commoner.append(label)
        if not follows:
            lesson.progress.note("No label comes only after another, so esmm is a separate tower for each.")
        return self.changed(follows=follows).settled(lesson)

    def head(self, labels: list[str]) -> heads.Head:
        follows = by_label(self.follows or {}, labels, "chain")
        by_label(dict.fromkeys(follows.values()), labels, "follow")
        follows = {label: label_named(other, labels) for label, other in follows.items()}
        try:
            TopologicalSorter({label: [other] for label, other in follows.items()}).prepare()
        except CycleError:
            raise InputError("Under follows, some label comes after itself. Remove a step.") from None
        if amounts := [label for step in follows.items() for label in step if is_measure(label)]:
            raise InputError(f"Under follows, {quoted(amounts[:1])} is an amount, not a step. Remove it.")
        parents = [labels.index(follows[label]) if label in follows else None for label in labels]
        return heads.EntireSpace(parents, self.hidden, self.dropout)
