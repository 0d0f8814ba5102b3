"""Items whose picture shows what the query says."""

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Floats, Ints
from slatewise.core.dense import products
from slatewise.features.context import Context
from slatewise.features.past import Past
from slatewise.features.vectors import Vectors
from slatewise.recall.search import Matches, Search


def _shared(past: Past) -> Vectors | None:
    return next((own for own in past.vectors.values() if own.queries), None)


class PictureSearch(Search):
    """The cosine of the query and each item's image, in a pretrained space that holds both."""

    name = "picture-search"
    needs = ("query", "images", "a text-image encoder")
    paper = "Radford et al., 2021"
    usual = False

    cut: float = Field(0.5, ge=0, lt=1, description="A match is this far from the mean image's cosine to the best's.")

    def lacks(self, past: Past) -> str | None:
        mend = 'such as image = "google/siglip-base-patch16-224" under [encoders]'
        return None if _shared(past) else f"an item column of image paths, and an encoder that also reads words, {mend}"

    def matches(self, context: Context, rows: Ints) -> Matches:
        past, pictures = context.past, _shared(context.past)
        assert pictures
        assert pictures.queries
        if "pictures" not in past.memos:
            codes = pictures.codes(past, np.arange(len(past.items), dtype=np.int32))
            later = np.flatnonzero(codes >= len(pictures.table))
            past.memos["pictures"] = codes, later, pictures.of(past, codes[later])
        codes, later, vectors = past.memos["pictures"]
        texts, places = np.unique([context.queries[row] for row in rows], return_inverse=True)
        asked = np.concatenate([pictures.queries.encode([text]) for text in texts.tolist()])
        cosines: Floats = products(asked, pictures.table).take(codes, axis=1, mode="clip") * (codes >= 0)
        cosines[:, later] = products(asked, vectors)
        pictured = cosines != 0
        mean = cosines.sum(axis=1, keepdims=True) / pictured.sum(axis=1, keepdims=True).clip(1)
        return Matches(np.asarray(((cosines - mean + 1e-6) * pictured).clip(0), np.float32)[places])
