"""One contender of speed.py: trains an epoch, prints its speed, and saves its held-out scores for the first label.

All get ids already numbered, embeddings of 16, the same layers, Adam at 0.001, and two threads.
Each function returns `train(rows)` and `predict(rows)`, where `rows` is a slice.
"""

import json
import sys
import time
from itertools import chain, pairwise
from unittest.mock import MagicMock

import numpy as np
import torch

BATCH, WIDTH, HIDDEN, RATE = 4_096, 16, (256, 128, 64), 0.001
EXPERT, TOWER, NARROW = (128, 64), (32,), (64, 64)
TWO_LABELS = ("shared-bottom", "mmoe", "ple", "esmm")
WARM_UP = 2 * BATCH  # rows trained on before the clock starts


def pieces(rows):
    return [slice(start, min(start + BATCH, rows.stop)) for start in range(rows.start, rows.stop, BATCH)]


def tuned_loop(model, batch_of, labels, count, side_loss=lambda: 0):
    """Batches made beforehand, and the fused optimiser."""
    optimiser = torch.optim.Adam(model.parameters(), RATE, fused=True)
    batches = {rows.start: (batch_of(rows), torch.from_numpy(labels[rows])) for rows in pieces(slice(0, count))}

    def train(rows):
        model.train()
        for piece in pieces(rows):
            inputs, happened = batches[piece.start]
            optimiser.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy(model(inputs).view_as(happened), happened)
            (loss + side_loss()).backward()
            optimiser.step()

    return train


def predictor(model, batch_of):
    @torch.no_grad()
    def predict(rows):
        return torch.cat(
            [model.eval()(batch_of(piece)).view(piece.stop - piece.start, -1)[:, 0] for piece in pieces(rows)]
        ).numpy()

    return predict


def named_columns(categories, numbers):
    sparse = {f"c{number}": np.ascontiguousarray(column) for number, column in enumerate(categories.T)}
    return sparse, {f"n{number}": np.ascontiguousarray(column) for number, column in enumerate(numbers.T)}


def deepctr_torch(name, mode, categories, numbers, labels, size, count):
    sys.modules["requests"] = MagicMock()  # it would otherwise ask PyPI for its latest version
    from deepctr_torch import models
    from deepctr_torch.inputs import DenseFeat, SparseFeat

    sparse, dense = named_columns(categories, numbers)
    both = [SparseFeat(name, size, WIDTH) for name in sparse] + [DenseFeat(name, 1) for name in dense]
    deep, gated = {"dnn_hidden_units": HIDDEN}, {"gate_dnn_hidden_units": (), "tower_dnn_hidden_units": TOWER}
    model = {
        "lr": lambda: models.WDL(both, [], ()),
        "dnn": lambda: models.WDL([], both, HIDDEN),
        "wide-deep": lambda: models.WDL(both, both, HIDDEN),
        "fm": lambda: models.DeepFM(both, both, dnn_hidden_units=()),
        "deepfm": lambda: models.DeepFM(both, both, **deep),
        "dcn": lambda: models.DCN([], both, 3, "vector", **deep),
        "dcn-v2": lambda: models.DCN([], both, 2, "matrix", **deep),
        "xdeepfm": lambda: models.xDeepFM(both, both, HIDDEN, (16, 16), False, "linear"),
        "autoint": lambda: models.AutoInt(both, both, 2, 2, dnn_hidden_units=()),
        "fibinet": lambda: models.FiBiNET(both, both, "each", dnn_hidden_units=NARROW),
        "shared-bottom": lambda: models.SharedBottom(both, EXPERT, TOWER),
        "mmoe": lambda: models.MMOE(both, 4, EXPERT, **gated),
        "ple": lambda: models.PLE(both, 2, 2, 2, (64,), **gated),
        "esmm": lambda: models.ESMM(both, EXPERT),
    }[name]()

    def batch_of(rows):
        return torch.from_numpy(np.hstack([categories[rows], numbers[rows]]).astype(np.float32))

    def shipped(rows):
        model.fit({name: column[rows] for name, column in (sparse | dense).items()}, labels[rows], BATCH, verbose=0)

    model.compile("adam", "binary_crossentropy")
    return tuned_loop(model, batch_of, labels, count) if mode == "tuned" else shipped, predictor(model, batch_of)


def torch_rechub(name, mode, categories, numbers, labels, size, count):
    """Its wide part takes only the numbers, and its ESMM and FiBiNET none, which is less work than the others do."""
    from torch_rechub.basic.features import DenseFeature, SparseFeature
    from torch_rechub.basic.layers import MLP
    from torch_rechub.models import multi_task, ranking
    from torch_rechub.trainers import CTRTrainer
    from torch_rechub.utils.data import TorchDataset

    sparse, dense = named_columns(categories, numbers)
    wide, fields = [DenseFeature(name) for name in dense], [SparseFeature(name, size, WIDTH) for name in sparse]
    both, tasks = fields + wide, ["classification"] * 2
    deep, expert, towers = {"dims": list(HIDDEN)}, {"dims": list(EXPERT)}, [{"dims": list(TOWER)}] * 2

    def embedded(values, width):
        return [SparseFeature(name, values, width) for name in sparse]

    model = {
        "wide-deep": lambda: ranking.WideDeep(wide, both, deep),
        "deepfm": lambda: ranking.DeepFM(both, fields, deep),
        "ffm": lambda: ranking.DeepFFM(embedded(size, 1), embedded(size * len(sparse), 4), 4, {"dims": []}),
        "dcn": lambda: ranking.DCN(both, 3, deep),
        "dcn-v2": lambda: ranking.DCNv2(both, 2, deep, use_low_rank_mixture=False),
        "autoint": lambda: ranking.AutoInt(fields, [], 2, 2),
        "fibinet": lambda: ranking.FiBiNet(fields, {"dims": list(NARROW)}, bilinear_type="field_each"),
        "shared-bottom": lambda: multi_task.SharedBottom(both, tasks, expert, towers),
        "mmoe": lambda: multi_task.MMOE(both, tasks, 4, expert, towers),
        "ple": lambda: multi_task.PLE(both, tasks, 2, 2, 2, {"dims": [64]}, towers),
        "esmm": lambda: multi_task.ESMM(fields[:13], fields[13:], expert, expert),
    }[name]()
    if name == "esmm":  # it gives the conversion after a click first, for which there is no label
        model.register_forward_hook(lambda _, inputs, outputs: outputs[:, 1:])

    def batch_of(rows):
        return {name: torch.from_numpy(column[rows]) for name, column in (sparse | dense).items()}

    if mode == "tuned":  # without batch norm and idle dropout, its perceptron is the same as the others'
        idle = torch.nn.BatchNorm1d | torch.nn.Dropout
        for part in [part for part in model.modules() if isinstance(part, MLP)]:
            part.mlp = torch.nn.Sequential(*(layer for layer in part.mlp if not isinstance(layer, idle)))
        return tuned_loop(model, batch_of, labels, count), predictor(model, batch_of)
    trainer = CTRTrainer(model)

    def shipped(rows):
        dataset = TorchDataset({name: column[rows] for name, column in (sparse | dense).items()}, labels[rows, 0])
        trainer.train_one_epoch(torch.utils.data.DataLoader(dataset, BATCH, shuffle=True))

    return shipped, predictor(model, batch_of)


def slatewise(name, mode, categories, numbers, labels, size, count):
    """Every row is a request of its own, so nothing is gained from sharing. Shuffling and batching are timed."""
    from slatewise.core.registry import find
    from slatewise.nn.inputs import Shape
    from slatewise.nn.preset import Preset
    from slatewise.nn.ranking import Labelled
    from slatewise.rank.encoding import Encoded, Side

    random, fields, kind = np.random.default_rng(0), categories.shape[1], find(Preset, name)
    table_rows = (categories + size * np.arange(fields)).astype(np.int32)
    like_the_peers = {"summaries": 0, "rank": 0, "private": 2, "follows": {"second": "first"}}
    preset = kind(precision=mode, **{key: value for key, value in like_the_peers.items() if key in kind.model_fields})
    width = preset.width * preset.embeds * (fields if name == "ffm" else 1)
    shape = Shape(0, 0, fields, numbers.shape[1], width, labels.shape[1], labels.shape[1])

    def labelled(rows):
        length = rows.stop - rows.start
        nothing = Side(np.zeros((length, 0), np.int32), np.zeros((length, 0), np.float32))
        return Labelled(Encoded(np.arange(length + 1), nothing, Side(table_rows[rows], numbers[rows])), labels[rows])

    rates = dict(zip(["first", "second"], labels[:count].mean(axis=0).tolist(), strict=False))
    trainer = preset.trainer(shape, size * fields, rates, random)
    trainer.table.suit(0, preset.apart, table_rows[:count])  # as for any table of rows

    def train(rows):
        trainer.run(labelled(rows), random.permutation(rows.stop - rows.start), BATCH)

    def predict(rows):
        trainer.swap_average()
        return trainer.predict(labelled(rows).encoded)[:, 0]

    return train, predict


def perceptron(name, mode, categories, numbers, labels, size, count):
    """The ceiling: the layers alone, on one ready batch, with the gradient that embeddings would need."""
    sizes = [categories.shape[1] * WIDTH + numbers.shape[1], *HIDDEN, 1]
    pairs = [(torch.nn.Linear(*pair), torch.nn.ReLU(inplace=True)) for pair in pairwise(sizes)]
    model, half = torch.nn.Sequential(*chain(*pairs))[:-1], mode == "bf16"
    optimiser = torch.optim.Adam(model.parameters(), RATE, fused=True)
    inputs = torch.randn(BATCH, sizes[0], dtype=torch.bfloat16 if half else None)

    def train(rows):
        for piece in pieces(rows):
            with torch.autocast("cpu", torch.bfloat16, half):
                logits = model(inputs.detach().requires_grad_())
            torch.nn.functional.binary_cross_entropy_with_logits(
                logits.float(), torch.from_numpy(labels[piece])
            ).backward()
            optimiser.step()
            optimiser.zero_grad()

    return train, lambda rows: np.zeros(rows.stop - rows.start)


def main():
    library, name, mode, data, answers = sys.argv[1:]
    torch.set_num_threads(2)
    torch.manual_seed(0)
    stored = np.load(data)
    count, labels = int(stored["rows"]), np.ascontiguousarray(stored["labels"][:, : 1 + (name in TWO_LABELS)])
    contenders = {"deepctr-torch": deepctr_torch, "torch-rechub": torch_rechub, "slatewise": slatewise}
    contender = (contenders | {"perceptron alone": perceptron})[library]
    train, predict = contender(name, mode, stored["categories"], stored["numbers"], labels, int(stored["size"]), count)
    train(slice(0, WARM_UP))
    started = time.perf_counter()
    train(slice(WARM_UP, count))
    seconds = time.perf_counter() - started
    np.save(answers, predict(slice(count, len(labels))))
    print(json.dumps({"rows_per_second": (count - WARM_UP) / seconds}))


if __name__ == "__main__":
    main()
