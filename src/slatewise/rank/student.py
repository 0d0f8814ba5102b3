"""Pre-rankers are distilled: a student learns to imitate the ranker, on the lists that it will have to cut."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from slatewise.core.stages import Part
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable
from slatewise.rank.ranker import Lesson, Ranker


@dataclass(frozen=True)
class Tuition:
    """What a student is given."""

    lesson: Lesson  # its labels are the teacher's logits, weighted by how much each bears on the top of its list
    teacher: Ranker
    catalogue: Callable[[FeaturePlan], FeatureTable]  # of every item, in order, for one request of a stranger
    cost: Callable[[Ranker | FeaturePlan], float]  # its time, or its features', as a share of the teacher's

    @property
    def groups(self) -> Mapping[str, list[str]]:
        """The features of each group that has any."""
        return self.lesson.examples.features.groups


class Student(Part):
    """A named way to make a pre-ranker."""

    stage = "prerank"

    @abstractmethod
    def distilled(self, tuition: Tuition) -> tuple[Self, Ranker]:
        """Itself with its choices settled, and the pre-ranker. That predicts each label, so its value can change."""
