"""The ranker that looks at images."""

from collections.abc import Mapping

from pydantic import Field

from slatewise.core.arrays import Arrays
from slatewise.core.errors import unknown
from slatewise.features.past import Past
from slatewise.features.plan import FeaturePlan
from slatewise.features.table import FeatureTable
from slatewise.features.updates import spelled
from slatewise.features.vectors import Vectors, centre_of, pictures_of
from slatewise.models.sequential import Sequential
from slatewise.nn.behaviour import dicm
from slatewise.nn.behaviour.encoder import HistoryEncoder
from slatewise.nn.inputs import Shape
from slatewise.nn.preset import Layers
from slatewise.rank.encoding import Encoder
from slatewise.rank.history.events import Recent
from slatewise.rank.history.pictures import Pictures
from slatewise.rank.history.reading import AnyReader, Recalling
from slatewise.rank.history.traits import asked_of


class Dicm(Sequential):
    """Attention over the images of the user's latest items, asked by the candidate's image and by its id."""

    name = "dicm"
    paper = "Ge et al., 2018"
    needs = ("histories", "images")
    interests = 5

    length: int = Field(20, ge=1, le=1_000)
    column: str | None = Field(None, description="The item column of images, or of their vectors.")
    embedding: Layers = Field((256, 64), description="The layers that each distinct image passes through.")
    attention: Layers = (32, 16)

    def _pictures(self, past: Past) -> Vectors | None:
        if self.column and spelled(self.column, past.vectors) not in past.vectors:
            raise unknown("item column with vectors", self.column, past.vectors)
        return past.vectors[spelled(self.column, past.vectors)] if self.column else pictures_of(past)

    def lacks(self, past: Past, plan: FeaturePlan) -> str | None:
        bare = 'an item column "image" with an image encoder under [encoders], or one such as "image_embedding"'
        return super().lacks(past, plan) or (None if self._pictures(past) else bare)

    def readers(self, features: FeatureTable, encoder: Encoder) -> Mapping[str, AnyReader]:
        pictures = self._pictures(asked_of(features).past)
        assert pictures
        return {"recent": Recent(length=self.length), "pictures": Pictures(column=pictures.column, length=self.length)}

    def mined(self, features: FeatureTable, encoder: Recalling) -> Arrays:
        pictures = self._pictures(asked_of(features).past)
        assert pictures
        return {"centre": centre_of(pictures.table)}

    def shape(self, encoder: Encoder, labels: int, interests: int = 0) -> Shape:
        return super().shape(encoder, labels)._replace(pictures=len(encoder.learned["history/centre"]))

    def cells(self, traits: int) -> int:
        return 1_500_000 // self.attention[0]

    def encoding(self, shape: Shape) -> HistoryEncoder:
        return dicm.Dicm(shape, self.span, shape.pictures, self.embedding, self.attention)
