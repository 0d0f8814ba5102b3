"""DICM (Ge et al., 2018): attention over the images that a user clicked."""

from collections.abc import Sequence

from torch import Tensor, nn

from slatewise.nn.behaviour.encoder import HistoryEncoder, Tensors, mean_of, off_grid, on_grid, picked, shares
from slatewise.nn.blocks import layers
from slatewise.nn.inputs import Inputs, Shape

SCALE = 0.1  # of an image's vector, which would otherwise drown the embeddings beside it


class Channel(nn.Module):
    """A perceptron on a query and an image says how much the image counts. Its first layer is worked in parts."""

    def __init__(self, size: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.query, self.image = nn.Linear(size, hidden[0]), nn.Linear(size, hidden[0], bias=False)
        self.rest = layers([*hidden, 1])

    def forward(self, queries: Tensor, images: Tensor, present: Tensor) -> Tensor:
        """`[requests, most, size]` asks `[requests, events, size]`."""
        scores = self.rest(self.query(queries)[:, :, None] + self.image(images)[:, None])[..., 0]
        return shares(scores, present[:, None]) @ images


class Dicm(HistoryEncoder):
    def __init__(self, shape: Shape, span: int, features: int, hidden: Sequence[int], attention: Sequence[int]) -> None:
        super().__init__(shape, span)
        first = nn.Linear(features, hidden[0])
        nn.init.normal_(first.weight)  # its inputs have unit length
        self.embedding = nn.Sequential(first, layers([*hidden, self.size]))
        self.by_image, self.by_id = Channel(self.size, attention), Channel(self.size, attention)

    def interests(self, inputs: Inputs, recalled: Tensors, targets: Tensor) -> list[Tensor]:
        images, present = SCALE * self.embedding(recalled["pictures_vectors"]), recalled["recent_present"]
        clicked = picked(images, recalled["pictures_of_events"])
        own = picked(images, recalled["pictures_of_candidates"])
        by_image = off_grid(self.by_image(on_grid(own, recalled), clicked, present), recalled)
        by_id = off_grid(self.by_id(on_grid(targets, recalled), clicked, present), recalled)
        ids = inputs.to_candidates(mean_of(self.embedded(recalled["recent_events"]), present))
        return [ids, own, by_image, by_id, by_image * own]
