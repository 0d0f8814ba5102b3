"""Pretrained encoders: fetched by name or from a folder, exported, and run once on each distinct text or image."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slatewise.core.arrays import Array
from slatewise.core.errors import InputError, quoted
from slatewise.core.progress import Progress
from slatewise.core.settings import Encoders
from slatewise.data import names
from slatewise.features.past import Past
from slatewise.features.pretrained import ImageEncoder, Pretrained, TextEncoder, require
from slatewise.features.vectors import Vectors
from slatewise.nn.behaviour.encoder import Tensors, mean_of
from slatewise.nn.export import export

MOST_TEXTS = 2  # columns
MOST_TOKENS = 128
MOST_WEIGHTS = 450_000_000  # which an ONNX file can just hold


def _fetched(load: Callable[[], Any], name: str) -> Any:
    require("transformers")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return load()
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        mend = "Name a Hugging Face model that transformers knows, or a folder that holds one"
        raise InputError(f'The encoder "{name}" cannot be loaded: {cause} {mend}.') from error


def _model(name: str) -> Any:
    def load() -> Any:
        from transformers import AutoModel

        return AutoModel.from_pretrained(
            name, dtype=torch.float32, attn_implementation="eager", trust_remote_code=False
        )

    return _fetched(load, name).eval()


def _exported(
    tower: Any, function: Callable[[Tensors], Tensor], like: Tensors, axes: tuple[str, ...]
) -> tuple[int, Array]:
    """The width of its vectors, and its graph."""
    if tower.num_parameters() > MOST_WEIGHTS:
        raise InputError(f"An encoder may have {MOST_WEIGHTS:,} weights, and this has more. Choose a smaller one.")
    with torch.no_grad():
        width = function(like).shape[1]
    return width, export(tower, function, like, dict.fromkeys(like, axes))


def text_encoder(name: str, model: Any) -> TextEncoder:
    """The mean over tokens; or a text-image model's own vector, for which it wants a fixed length."""

    def load() -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)

    shared = hasattr(model, "get_text_features")
    if not shared and model.main_input_name != "input_ids":
        raise InputError(f'The encoder "{name}" does not read text. Name it as the image encoder.')
    given = _fetched(load, name)
    length = model.config.text_config.max_position_embeddings if shared else min(given.model_max_length, MOST_TOKENS)
    tokenizer = given.backend_tokenizer
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(pad_id=given.pad_token_id or 0, length=length if shared else None)

    def vectors(inputs: Tensors) -> Tensor:
        if shared:
            return torch.as_tensor(model.get_text_features(input_ids=inputs["tokens"]).pooler_output)
        states = model(input_ids=inputs["tokens"], attention_mask=inputs["mask"]).last_hidden_state
        return mean_of(states, inputs["mask"].float())

    like = dict.fromkeys(["tokens", "mask"], torch.ones(1, length, dtype=torch.int64))
    width, graph = _exported(model, vectors, like, ("texts",) if shared else ("texts", "tokens"))
    learned = {"graph": graph, "tokenizer": np.frombuffer(tokenizer.to_str().encode(), np.uint8)}
    return TextEncoder(name=name, width=width, learned=learned)


def image_encoder(name: str, model: Any, folder: str) -> ImageEncoder:
    def load() -> Any:
        from transformers import ImageProcessingMixin

        return ImageProcessingMixin.get_image_processor_dict(name)[0]

    shared = hasattr(model, "get_image_features")
    if not shared and model.main_input_name != "pixel_values":
        raise InputError(f'The encoder "{name}" does not read images. Name it as the text encoder.')
    given = _fetched(load, name)
    size = given.get("crop_size") or given.get("size", 224)
    side = size if isinstance(size, int) else min(size.values())
    crops = bool(given.get("do_center_crop") or given.get("crop_pct"))

    def vectors(inputs: Tensors) -> Tensor:
        made = (model.get_image_features if shared else model)(pixel_values=inputs["pixels"])
        by_class = made.last_hidden_state.dim() == 3 and not shared  # whose own pooler may never have been trained
        return torch.as_tensor(made.last_hidden_state[:, 0] if by_class else made.pooler_output.flatten(1))

    width, graph = _exported(model, vectors, {"pixels": torch.zeros(1, 3, side, side)}, ("images",))
    scaling = {"mean": given.get("image_mean", [0.5] * 3), "deviation": given.get("image_std", [0.5] * 3)}
    return ImageEncoder(
        name=name, width=width, learned={"graph": graph}, folder=folder, side=side, crops=crops, **scaling
    )


def encoded(given: Encoders, past: Past, folder: str, notes: list[str], progress: Progress) -> dict[str, Vectors]:
    """By item column."""
    texts = [name for name, own in past.item_attributes.items() if own.domain.kind == "text" and names.describes(name)]
    images = [
        name
        for name, own in past.item_attributes.items()
        if names.plain(name) in names.IMAGES and not own.domain.numeric
    ]
    images.sort(key=lambda name: any("://" in cell for cell in past.item_attributes[name].domain.values.names[:10]))
    if given.text and not texts:
        raise InputError('The text encoder has nothing to read. Add an item column such as "title" or "description".')
    if given.image and not images:
        raise InputError(
            'The image encoder has nothing to read. Add an item column "image", with the path of each file.'
        )

    def of(column: str, encoder: Pretrained) -> Vectors:
        cells = past.item_attributes[column].domain.values.names
        table = encoder.encode(cells, trusted=True, progress=progress)
        broken = [cells[row] for row in np.flatnonzero(~table.any(axis=1))]
        if isinstance(encoder, ImageEncoder) and len(broken) == len(cells):
            mend = "Download any that are addresses, and set folder under [encoders] to where the paths start"
            raise InputError(
                f'No image in "{column}" can be read from {encoder.folder}, such as {quoted(broken[:3])}. {mend}.'
            )
        unread = f" {len(broken):,} more are missing or broken, and count as none: {quoted(broken, 3)}." * bool(broken)
        notes.append(f'{encoder.name} encoded {len(cells) - len(broken):,} distinct values of "{column}".{unread}')
        return Vectors(column, table, encoder=encoder)

    vectors = {}
    if given.image:
        root = str(Path(given.folder or folder).expanduser().absolute())
        vectors[images[0]] = of(images[0], image_encoder(given.image, model := _model(given.image), root))
        if hasattr(model, "get_text_features"):
            vectors[images[0]].queries = text_encoder(given.image, model)
    if given.text:
        encoder = text_encoder(given.text, _model(given.text))
        vectors |= {name: of(name, encoder) for name in texts[:MOST_TEXTS]}
    return vectors
