"""Presets that are built around another's blocks."""

from functools import cached_property
from typing import ClassVar, Self

from pydantic import Field, model_validator

from slatewise.core.errors import quoted
from slatewise.core.registry import build, find
from slatewise.core.settings import Spec
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.models.interaction import Uncrossed
from slatewise.nn.preset import Preset
from slatewise.rank.ranker import Lesson, Recipe


class Wrapping(Uncrossed):
    """A head wraps a history encoder or a set of blocks, and a history encoder wraps only blocks."""

    level: ClassVar[int]

    body: Spec | None = Field(None, description="The ranker whose blocks it is built around.")

    @cached_property
    def _body(self) -> Preset | None:
        """It is trained as part of this network, and so takes this one's settings."""
        if self.body is None:
            return None
        if misplaced := [name for name in self.body if name in Preset.model_fields]:
            raise ValueError(f"give {quoted(misplaced)} to {self.title} itself, and not to its body")
        kind, use = find(Recipe, self.body["use"]), self.body["use"]
        if issubclass(kind, Wrapping) and kind.level > self.level:
            raise ValueError(f"{use} is a head. Name it as the ranker, with {self.title} as its body")
        if issubclass(kind, Wrapping) and kind.level == self.level:
            raise ValueError(
                f"{use} and {self.title} do the same job, and a network has one. Name a body such as dcn-v2"
            )
        if not (issubclass(kind, Preset) and kind.embeds):
            raise ValueError(f"{use} makes nothing for {self.title} to build on. Name a body such as dcn-v2")
        shared = self.model_fields_set & set(Preset.model_fields)
        return build(Preset, self.body | {name: getattr(self, name) for name in shared})

    @model_validator(mode="after")
    def _has_a_body(self) -> Self:
        _ = self._body  # which raises if it cannot be built
        return self

    @property
    def spread(self) -> float:
        return self._body.spread if self._body else self.apart

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        return self._body.lacks(past, plan) if self._body else None

    def settled(self, lesson: Lesson) -> Self:
        if not (self.body and self._body):
            return self
        own = self._body.settled(lesson).model_dump(exclude_none=True)
        shared = {name: own.pop(name, None) for name in Preset.model_fields}
        return self.changed(body=self.body | own, **shared)
