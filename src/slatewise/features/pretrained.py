"""Pretrained encoders as they are stored with a model: an exported graph, and what prepares its input."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from slatewise.core.arrays import Array, Arrays, Floats
from slatewise.core.batches import in_batches
from slatewise.core.dense import unit
from slatewise.core.errors import InputError
from slatewise.core.graph import Graph
from slatewise.core.progress import SILENT, Progress
from slatewise.core.settings import Section

AT_ONCE = 16
MOST_PIXELS = 50_000_000


def require(package: str) -> None:
    if not find_spec(package):
        raise InputError(f'Pretrained encoders need {package}. Install the extra, as in pip install ".[encoders]".')


def picture_in(folder: Path, cell: str, side: int, anywhere: bool) -> Any:
    """The first file that a cell names, on white and of about this size or more; or None if it cannot be read."""
    from PIL import Image, ImageOps

    try:
        path = (folder / cell.partition("|")[0].strip().replace("\\", "/")).resolve()
        if not (path.is_file() and (anywhere or path.is_relative_to(folder.resolve()))):
            return None
        with Image.open(path, formats=["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"]) as opened:
            opened.draft("RGB", (side, side))
            if opened.width * opened.height > MOST_PIXELS:
                return None
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


class Pretrained(Section):
    name: str
    width: int = 0
    learned: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.learned["graph"])

    @abstractmethod
    def _encoded(self, cells: list[str], trusted: bool) -> Floats: ...

    def encode(self, cells: Sequence[str], trusted: bool = False, progress: Progress = SILENT) -> Floats:
        """Unit vectors, and zeros for what cannot be read. Cells are `trusted` if they are from the user's files."""
        order, vectors = np.argsort([len(cell) for cell in cells]), np.zeros((len(cells), self.width), np.float32)

        def some(rows: Array) -> None:  # of like lengths, to spare padding
            vectors[order[rows]] = unit(self._encoded([cells[row] for row in order[rows]], trusted))

        if cells:
            in_batches(some, len(cells), progress, f"Encoding with {self.name}", AT_ONCE)
        return vectors


class TextEncoder(Pretrained):
    kind: Literal["text"] = "text"

    @cached_property
    def _tokenizer(self) -> Any:
        require("tokenizers")
        from tokenizers import Tokenizer

        return Tokenizer.from_buffer(self.learned["tokenizer"].tobytes())

    def inputs(self, texts: list[str]) -> Arrays:
        encoded = [self._tokenizer.encode(text) for text in texts]
        longest, padding = max(map(len, encoded)), self._tokenizer.padding
        for each in encoded:
            each.pad(longest, pad_id=padding["pad_id"])
        return {"tokens": np.array([e.ids for e in encoded]), "mask": np.array([e.attention_mask for e in encoded])}

    def _encoded(self, cells: list[str], trusted: bool) -> Floats:
        return self.graph(self.inputs(cells))


class ImageEncoder(Pretrained):
    kind: Literal["image"] = "image"
    folder: str
    side: int
    crops: bool  # to the middle square; if not, the picture is stretched
    mean: list[float]
    deviation: list[float]

    def pixels(self, cell: str, trusted: bool) -> Floats | None:
        """`[3, side, side]`, of the first path in the cell. One that came live must lie within the folder."""
        from PIL import ImageOps

        size = self.side, self.side
        if (picture := picture_in(Path(self.folder), cell, 2 * self.side, trusted)) is None:
            return None
        picture = ImageOps.fit(picture, size) if self.crops else picture.resize(size)
        scaled = (np.asarray(picture) / 255 - self.mean) / self.deviation
        return np.ascontiguousarray(scaled.transpose(2, 0, 1), np.float32)

    def _encoded(self, cells: list[str], trusted: bool) -> Floats:
        vectors = np.zeros((len(cells), self.width), np.float32)
        for row, cell in enumerate(cells):
            if (pixels := self.pixels(cell, trusted)) is not None:
                vectors[row] = self.graph({"pixels": pixels[None]})[0]
        return vectors


AnyEncoder = Annotated[TextEncoder | ImageEncoder, Field(discriminator="kind")]
