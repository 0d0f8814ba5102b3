"""Vectors of text and images: supplied, or made by pretrained encoders."""

import os
from importlib.util import find_spec

import logs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from logs import items_of
from servers import serving

import slatewise as sw
from slatewise.core.dense import unit
from slatewise.data.dataset import Dataset
from slatewise.nn.trainer import seeded

TEXT, IMAGE = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
TOWERS = {"use": "multimodal", "epochs": 6, "width": 16}


def with_cells(*cells):
    return sw.load(
        logs.purchases(users=5), pd.DataFrame({"item": [f"i{n}" for n in range(len(cells))], "embedding": cells})
    )


@pytest.mark.parametrize("cell", ["[0.5, -1e-1, 2]", "0.5 -0.1 2", "[ 0.5  -0.1\n 2. ]", "0.5|-0.1|2", "(.5; -.1; 2)"])
def test_a_vector_is_read_however_it_was_written(cell, tmp_path):
    with_cells(cell, None, cell).save(tmp_path / "log")
    found = Dataset.open(tmp_path / "log").items.vectors["embedding"]
    np.testing.assert_allclose(found, [[0.5, -0.1, 2], [0, 0, 0], [0.5, -0.1, 2]])


@pytest.mark.parametrize("cell", ["[1, 2]", "[1 ... 3]", "[1, nan, 3]", "[1, 1e99, 3]"])
def test_a_vector_unlike_the_others_is_named(cell):
    with pytest.raises(sw.InputError, match=r'3.*"embedding" is not a vector like the others'):
        with_cells("[1, 2, 3]", "[1, 2, 3]", cell)


@pytest.mark.parametrize("cell", [[0.5, 2.0], "0.5 2"])
def test_a_polars_table_with_blanks_gives_its_vectors(cell):
    items = pl.DataFrame({"item": ["i0", "i1"], "brand": ["a", None], "embedding": [None, cell]})
    assert sw.load(logs.purchases(), items).items.vectors["embedding"].tolist() == [[0, 0], [0.5, 2]]


def test_a_supplied_vector_places_an_item_that_arrives_live():
    model = logs.train(
        logs.purchases(), logs.pictured_catalogue()[["item", "image_embedding"]], recall=[TOWERS], ranker="none"
    )
    model.update_items([{"item": "new", "image_embedding": np.eye(8)[2].tolist()}])
    assert ["new" in items_of(model.recommend(user, 40)) for user in ("u2", "u0")] == [True, False]
    with pytest.raises(sw.InputError, match="Send a list of 8 numbers"):
        model.update_items([{"item": "new", "image_embedding": [1, 2]}])


def test_a_live_vector_gives_way_to_a_newer_table(tmp_path):
    def retrained(cell):
        sw.train(with_cells(cell, "0 1"), recall="popular", progress=False).save(tmp_path)
        (model := sw.open(tmp_path)).catch_up()
        return model, model.past.vectors["embedding"].at(model.past, model.past.items.codes(["i0"])).tolist()

    retrained("1 2")[0].update_items([{"item": "i0", "embedding": [3, 4]}])
    assert [retrained(cell)[1] for cell in ("1 2", "5 6")] == [[[3, 4]], [[5, 6]]]


@pytest.fixture(scope="module")
def transformers():
    if not find_spec("transformers"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the encoders extra is not installed")
    import transformers

    return transformers


def fetched(transformers, name):
    try:
        return transformers.AutoModel.from_pretrained(name).eval()
    except OSError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} cannot be fetched: {error}")


def draw(path, colour, seed=0):
    from PIL import Image, ImageDraw

    picture, (left, top) = Image.new("RGB", (64, 64), "white"), np.random.default_rng(seed).integers(16, size=2)
    shape = ["ellipse", "rectangle"][logs.COLOURS.index(colour) % 2]
    getattr(ImageDraw.Draw(picture), shape)([left, top, left + 40, top + 40], fill=colour)
    picture.save(path)


@pytest.fixture
def gallery(tmp_path, transformers):
    """An item table in which each group shares three pictures. One more is broken, and one missing."""
    (tmp_path / "pictures").mkdir()
    items = logs.catalogue()
    items["image"] = [f"pictures/{colour}{row % 3}.png" for row, colour in enumerate(items.category)]
    for seed, (path, colour) in enumerate(dict(zip(items.image, items.category, strict=True)).items()):
        draw(tmp_path / path, colour, seed)
    (tmp_path / "pictures/broken.png").write_bytes((tmp_path / items.image[0]).read_bytes()[:60])
    items.loc[[38, 39], "image"] = "pictures/broken.png", "pictures/gone.png"
    items[["item", "image"]].to_csv(tmp_path / "items.csv", index=False)
    return tmp_path


def test_a_real_text_encoder_places_a_new_item_that_shares_no_word_with_any(transformers, tmp_path):
    reference, topics = fetched(transformers, TEXT), ["dog leash", "frying pan", "electric guitar", "running shoes"]
    items = logs.catalogue().assign(title=[f"{topics[number // 40]} {number % 5}" for number in range(160)])
    model = logs.train(
        logs.purchases(),
        items[["item", "title"]],
        recall=[TOWERS | {"width": 64}],
        ranker="none",
        encoders={"text": TEXT},
    )
    tokens = transformers.AutoTokenizer.from_pretrained(TEXT)("dog leash 0", return_tensors="pt")
    expected = unit(reference(**tokens).last_hidden_state.mean(dim=1).detach().numpy())
    np.testing.assert_allclose(
        model.past.vectors["title"].at(model.past, model.past.items.codes(["i0"])), expected, atol=1e-4
    )
    model.save(tmp_path / "shop")
    with serving(tmp_path / "shop") as client:
        new = [
            {"item": name, "title": name, "new": "yes"}
            for name in ("puppy collar", "skillet for cooking", "bass amplifier", "jogging sneakers")
        ]
        client.put("/v1/items", json=new).raise_for_status()
        replies = [
            client.post("/v1/recommend", json={"user": f"u{user}", "filter": {"new": "yes"}, "k": 1})
            for user in range(4)
        ]
    assert [reply.json()["items"][0]["item"] for reply in replies] == [own["item"] for own in new]


def test_a_real_image_encoder_counts_broken_images_and_places_new_ones(transformers, gallery, tmp_path_factory):
    fetched(transformers, IMAGE)
    trained = logs.train(
        logs.purchases(), gallery / "items.csv", recall=[TOWERS], ranker="none", encoders={"image": IMAGE}
    )
    assert any(
        '12 distinct values of "image". 2 more are missing or broken' in note for note in trained.report["notes"]
    )
    trained.save(gallery / "shop")
    model, outside = sw.open(gallery / "shop"), tmp_path_factory.mktemp("private") / "blue.png"
    for path in (gallery / "new.jpg", outside):
        draw(path, "blue", 99)
    paths = {"new": "new.jpg", "broken": "pictures/broken.png", "outside": str(outside)}
    model.update_items({"item": item, "image": path} for item, path in paths.items())
    fan, critic = (model.recommend(user, 45) for user in ("u2", "u1"))
    assert (set(items_of(fan)) & paths.keys(), set(items_of(critic)) & paths.keys(), fan.notes) == ({"new"}, set(), [])
    assert model.stats()["failures"] == {"unreadable images": 1}, "the broken one was counted in training"


def test_words_find_pictures_in_a_shared_space(transformers, gallery):
    """The model is a tiny SigLIP, taught the four colours here."""
    from PIL import Image
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(["_", *logs.COLOURS])}, "_"))
    words.pre_tokenizer, folder = pre_tokenizers.Whitespace(), gallery / "encoder"
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_").save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"size": {"height": 16, "width": 16}}')
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    sides = {
        "text_config": small | {"vocab_size": 5, "max_position_embeddings": 4},
        "vision_config": small | {"image_size": 16, "patch_size": 8},
    }
    pictures = [
        Image.open(gallery / f"pictures/{colour}{number}.png").resize((16, 16))
        for number in range(3)
        for colour in logs.COLOURS
    ]
    pixels = torch.tensor(np.array(pictures) / 127.5 - 1).float().permute(0, 3, 1, 2)
    tokens = torch.arange(1, 5)[:, None] * torch.tensor([1, 0, 0, 0])
    with seeded(0):
        network = transformers.SiglipModel(transformers.SiglipConfig(**sides))
    optimiser = torch.optim.Adam(network.parameters(), 0.005)
    for _ in range(100):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(5 * network(tokens, pixels).logits_per_image, torch.arange(12) % 4).backward()
        optimiser.step()
    network.save_pretrained(folder)
    model = logs.train(
        logs.purchases(),
        gallery / "items.csv",
        recall="popular,picture-search",
        ranker="none",
        encoders={"image": str(folder)},
    )
    assert [
        logs.share_in(group, items_of(model.recommend("u0", query=colour))) for group, colour in enumerate(logs.COLOURS)
    ] == [1] * 4


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"text": TEXT}, "The text encoder has nothing to read"),
        ({"image": "./nowhere"}, 'The encoder "./nowhere" cannot be loaded'),
    ],
)
def test_an_encoder_that_cannot_work_says_why(gallery, encoders, message):
    with pytest.raises(sw.InputError, match=message):
        logs.train(logs.purchases(), gallery / "items.csv", encoders=encoders)
