"""One contender of history_speed.py. It prints its speeds, and saves its held-out scores.

All embed items and categories in 16, and use Adam at 0.001 and a 256-128-64 perceptron with ReLU. DIN has one
attention layer of 64 with Dice; DIEN has AUGRU and the auxiliary loss. Each function returns `train(rows)`,
`predict(rows)`, and `scorer()`, which gives a function that scores 500 candidates for one user.
"""

import json
import sys
import time
from statistics import median
from unittest.mock import MagicMock

import numpy as np
import torch
from speed_contenders import BATCH, HIDDEN, WARM_UP, WIDTH, predictor, tuned_loop

ATTENTION, SCORED = 64, 500


def peer(model, batch_of, stored, side_loss=lambda: 0):
    """A peer takes a row for each candidate, with its own copy of the history."""
    offered = stored["offered"]
    targets, histories = offered.ravel(), stored["histories"].repeat(offered.shape[1], axis=0)

    def rows_of(rows):
        return batch_of(targets[rows], histories[rows])

    def scorer():
        batch = batch_of(targets[:SCORED], histories[:1].repeat(SCORED, axis=0))
        return torch.inference_mode()(lambda: model(batch))

    labels, count = stored["labels"][:, None], int(stored["rows"])
    return tuned_loop(model, rows_of, labels, count, side_loss), predictor(model, rows_of), scorer


def deepctr_torch(name, mode, stored):
    sys.modules["requests"] = MagicMock()  # it would otherwise ask PyPI for its latest version
    from deepctr_torch import models
    from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat

    sizes = {"item": int(stored["items"]) + 1, "category": int(stored["categories"]) + 1}
    length = stored["histories"].shape[1]
    columns = [SparseFeat(field, size, WIDTH) for field, size in sizes.items()] + [
        VarLenSparseFeat(SparseFeat(prefix + field, size, WIDTH, embedding_name=field), length, length_name="length")
        for prefix in ["hist_", "neg_hist_"][: 1 + (name == "dien")]
        for field, size in sizes.items()
    ]
    if name == "din":
        model = models.DIN(columns, list(sizes), dnn_hidden_units=HIDDEN, att_hidden_size=(ATTENTION,))
    else:  # its attention can be no plainer than one layer
        model = models.DIEN(columns, list(sizes), "AUGRU", True, dnn_hidden_units=HIDDEN, att_hidden_units=(16,))

    def batch_of(targets, histories):
        others = np.random.default_rng(0).integers(stored["items"], size=histories.shape)
        given = {"length": np.full((len(targets), 1), length)}
        for prefix, items in (("", targets[:, None]), ("hist_", histories), ("neg_hist_", others)):
            given |= {f"{prefix}item": items + 1, f"{prefix}category": items % stored["categories"] + 1}
        return torch.from_numpy(np.hstack([given[column] for column in model.feature_index]).astype(np.float32))

    train, predict, scorer = peer(model, batch_of, stored, lambda: model.aux_loss.sum())

    def scorer_without_negatives():
        if name == "dien":
            model.use_negsampling = model.interest_extractor.use_neg = False
        return scorer()

    return train, predict, scorer_without_negatives


def torch_rechub(name, mode, stored):
    """It has an attention unit for each field, each half as wide."""
    from torch_rechub.basic.features import SequenceFeature, SparseFeature
    from torch_rechub.basic.layers import MLP
    from torch_rechub.models.ranking import DIN

    sizes = {"item": int(stored["items"]), "category": int(stored["categories"])}
    targets = [SparseFeature(field, size, WIDTH) for field, size in sizes.items()]
    events = [SequenceFeature(f"past {field}", size, WIDTH, "concat", field) for field, size in sizes.items()]
    model = DIN([SparseFeature("none", 1, 1)], events, targets, {"dims": list(HIDDEN)}, {"dims": [ATTENTION // 2]})
    model.mlp = MLP(model.all_dims, dims=list(HIDDEN))
    idle = torch.nn.BatchNorm1d | torch.nn.Dropout
    for part in [part for part in model.modules() if isinstance(part, MLP)]:
        part.mlp = torch.nn.Sequential(*(layer for layer in part.mlp if not isinstance(layer, idle)))

    def batch_of(targets, histories):
        given = {"none": 0 * targets}
        for prefix, items in (("", targets), ("past ", histories)):
            given |= {f"{prefix}item": items, f"{prefix}category": items % stored["categories"]}
        return {field: torch.from_numpy(column) for field, column in given.items()}

    return peer(model, batch_of, stored)


def slatewise(name, mode, stored):
    """Histories are read from an event log. Shuffling and batching are timed, and so is that read when scoring."""
    import pyarrow as pa

    import slatewise as sw
    from slatewise.core.registry import build
    from slatewise.features.building import past_of
    from slatewise.features.plan import FeaturePlan
    from slatewise.features.table import Asked, Examples, FeatureTable
    from slatewise.nn.preset import Preset
    from slatewise.rank import encoding
    from slatewise.rank.ranker import Lesson

    encoding.LEAST_COUNT = 1  # as in the peers, even the rarest item has a vector
    histories, offered, everything = stored["histories"], stored["offered"], np.arange(stored["items"])
    users, steps = np.indices(histories.shape).reshape(2, -1)
    events = pa.table({"user": users, "item": histories.ravel(), "time": 1_700_000_000 + steps})
    past = past_of(
        sw.load(
            events,
            pa.table(
                {"item": everything, "category": np.char.add("c", (everything % stored["categories"]).astype(str))}
            ),
        )
    )
    users, items = (
        known.codes(map(str, range(count)))
        for known, count in ((past.users, len(offered)), (past.items, len(everything)))
    )

    def table(requests, candidates):
        asked = Asked(
            past,
            users[requests],
            np.full(len(candidates), past.now),
            np.full(len(candidates), -1),
            items[candidates.ravel()],
        )
        return FeatureTable(np.arange(len(candidates) + 1) * candidates.shape[1], {}, {}, asked=asked)

    def requests_of(rows):
        return np.arange(rows.start // offered.shape[1], rows.stop // offered.shape[1])

    count, random = int(stored["rows"]), np.random.default_rng(0)
    own = {"attention": ATTENTION} if name == "din" else {"length": histories.shape[1]}
    preset = build(Preset, {"use": name, "hidden": HIDDEN, "activation": "relu", "precision": mode, **own})
    learning = requests_of(slice(0, count))
    examples = Examples(table(learning, offered[learning]), stored["labels"][:count, None])
    lesson = Lesson(examples, None, FeaturePlan.of(past, [], False, []), {"click": 1})
    trainer, encoder, data = preset.prepared(lesson, random)

    def predict(rows):
        trainer.swap_average()
        return trainer.predict(encoder.encode(table(requests_of(rows), offered[requests_of(rows)])))[:, 0]

    def scorer():
        ranker, features = preset.exported(trainer, encoder, lesson), table([0], offered.ravel()[None, :SCORED])
        return lambda: ranker.logits(features)

    return lambda rows: trainer.run(data, random.permutation(requests_of(rows)), BATCH), predict, scorer


def main():
    library, name, mode, data, answers = sys.argv[1:]
    torch.set_num_threads(2)
    torch.manual_seed(0)
    stored = dict(np.load(data))
    contenders = {"deepctr-torch": deepctr_torch, "torch-rechub": torch_rechub, "slatewise": slatewise}
    (train, predict, scorer), count = contenders[library](name, mode, stored), int(stored["rows"])
    train(slice(0, WARM_UP))
    started = time.perf_counter()
    train(slice(WARM_UP, count))
    speed = (count - WARM_UP) / (time.perf_counter() - started)
    np.save(answers, predict(slice(count, len(stored["labels"]))))
    torch.set_num_threads(1)
    score, seconds = scorer(), []
    for _ in range(40):
        started = time.perf_counter()
        score()
        seconds.append(time.perf_counter() - started)
    print(json.dumps({"rows_per_second": speed, "milliseconds": 1_000 * median(seconds)}))


if __name__ == "__main__":
    main()
