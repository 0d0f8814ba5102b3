"""One contender of wide_deep.py: trains an epoch, prints its speed, and saves its held-out scores.

All get ids already numbered, embeddings of 16, layers of 256, 128 and 64, Adam at 0.001, and two threads.
Each function returns `train(rows)` and `predict(rows)`, where `rows` is a slice.
"""

import json
import sys
import time
from unittest.mock import MagicMock

import numpy as np
import torch

BATCH, WIDTH, HIDDEN, RATE = 4_096, 16, (256, 128, 64), 0.001
WARM_UP = 2 * BATCH  # rows trained on before the clock starts


def pieces(rows):
    return [slice(start, min(start + BATCH, rows.stop)) for start in range(rows.start, rows.stop, BATCH)]


def tuned_loop(model, batch_of, labels, count):
    """Batches made beforehand, and the fused optimiser."""
    optimiser = torch.optim.Adam(model.parameters(), RATE, fused=True)
    batches = {rows.start: (batch_of(rows), torch.from_numpy(labels[rows])) for rows in pieces(slice(0, count))}

    def train(rows):
        model.train()
        for piece in pieces(rows):
            inputs, happened = batches[piece.start]
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy(model(inputs).squeeze(), happened).backward()
            optimiser.step()

    return train


def predictor(model, batch_of):
    @torch.no_grad()
    def predict(rows):
        return torch.cat([model.eval()(batch_of(piece)).squeeze() for piece in pieces(rows)]).numpy()

    return predict


def named_columns(categories, numbers):
    sparse = {f"c{number}": np.ascontiguousarray(column) for number, column in enumerate(categories.T)}
    return sparse, {f"n{number}": np.ascontiguousarray(column) for number, column in enumerate(numbers.T)}


def deepctr_torch(mode, categories, numbers, labels, size, count):
    sys.modules["requests"] = MagicMock()  # it would otherwise ask PyPI for its latest version
    from deepctr_torch.inputs import DenseFeat, SparseFeat
    from deepctr_torch.models import WDL

    sparse, dense = named_columns(categories, numbers)
    features = [SparseFeat(name, size, WIDTH) for name in sparse] + [DenseFeat(name, 1) for name in dense]
    model = WDL(features, features, HIDDEN)

    def batch_of(rows):
        return torch.from_numpy(np.hstack([categories[rows], numbers[rows]]).astype(np.float32))

    def shipped(rows):
        model.fit({name: column[rows] for name, column in (sparse | dense).items()}, labels[rows], BATCH, verbose=0)

    model.compile("adam", "binary_crossentropy")
    return tuned_loop(model, batch_of, labels, count) if mode == "tuned" else shipped, predictor(model, batch_of)


def torch_rechub(mode, categories, numbers, labels, size, count):
    """Its wide part takes only the numbers, as in its own examples, which is less work than the others do."""
    from torch_rechub.basic.features import DenseFeature, SparseFeature
    from torch_rechub.models.ranking import WideDeep
    from torch_rechub.trainers import CTRTrainer
    from torch_rechub.utils.data import TorchDataset

    sparse, dense = named_columns(categories, numbers)
    wide = [DenseFeature(name) for name in dense]
    model = WideDeep(wide, [SparseFeature(name, size, WIDTH) for name in sparse] + wide, {"dims": list(HIDDEN)})

    def batch_of(rows):
        return {name: torch.from_numpy(column[rows]) for name, column in (sparse | dense).items()}

    if mode == "tuned":  # without batch norm and idle dropout, its perceptron is the same as the others'
        kept = [layer for layer in model.mlp.mlp if isinstance(layer, torch.nn.Linear | torch.nn.ReLU)]
        model.mlp.mlp = torch.nn.Sequential(*kept)
        return tuned_loop(model, batch_of, labels, count), predictor(model, batch_of)
    trainer = CTRTrainer(model)

    def shipped(rows):
        dataset = TorchDataset({name: column[rows] for name, column in (sparse | dense).items()}, labels[rows])
        trainer.train_one_epoch(torch.utils.data.DataLoader(dataset, BATCH, shuffle=True))

    return shipped, predictor(model, batch_of)


def slatewise(mode, categories, numbers, labels, size, count):
    """Every row is a request of its own, so nothing is gained from sharing. Shuffling and batching are timed."""
    from slatewise.models.interaction import WideDeep
    from slatewise.nn.inputs import Shape
    from slatewise.rank.encoding import Encoded, Side

    random, fields = np.random.default_rng(0), categories.shape[1]
    table_rows = (categories + size * np.arange(fields)).astype(np.int32)
    preset = WideDeep(hidden=HIDDEN, width=WIDTH, learning_rate=RATE, precision=mode)
    shape = Shape(0, 0, fields, numbers.shape[1], WIDTH, 1)
    trainer = preset.trainer(shape, size * fields, labels[:count, None], random)

    def encoded(rows):
        length = rows.stop - rows.start
        nothing = Side(np.zeros((length, 0), np.int32), np.zeros((length, 0), np.float32))
        return Encoded(np.arange(length + 1), nothing, Side(table_rows[rows], numbers[rows]))

    def train(rows):
        trainer.run((encoded(rows), labels[rows, None]), random.permutation(rows.stop - rows.start), BATCH)

    return train, lambda rows: trainer.predict(encoded(rows))[:, 0]


def main():
    name, mode, data, answers = sys.argv[1:]
    torch.set_num_threads(2)
    torch.manual_seed(0)
    stored = np.load(data)
    count, labels = int(stored["rows"]), stored["labels"]
    contender = {"deepctr-torch": deepctr_torch, "torch-rechub": torch_rechub, "slatewise": slatewise}[name]
    train, predict = contender(mode, stored["categories"], stored["numbers"], labels, int(stored["size"]), count)
    train(slice(0, WARM_UP))
    started = time.perf_counter()
    train(slice(WARM_UP, count))
    seconds = time.perf_counter() - started
    np.save(answers, predict(slice(count, len(labels))))
    print(json.dumps({"rows_per_second": (count - WARM_UP) / seconds}))


if __name__ == "__main__":
    main()
