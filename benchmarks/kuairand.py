"""Leaderboards on KuaiRand-Pure's impressions, for clicks, long views and likes.

    .venv/bin/python benchmarks/kuairand.py FOLDER rankers      each that reads no history, against gbdt
    .venv/bin/python benchmarks/kuairand.py FOLDER recipe       Meituan-Dianping's comparisons, against wide-deep

FOLDER holds impressions.parquet, video_features_basic_pure.csv and user_features_pure.csv.
"""

import argparse
from pathlib import Path

import slatewise as sw
from slatewise.cli.comparisons import show
from slatewise.core.registry import built_ins

VARIATIONS = {
    "min-max": {"scaling": "min-max"},
    "cdf": {"scaling": "cdf"},
    "min-max with powers": {"scaling": "min-max", "powers": True},
    "cdf with powers": {"scaling": "cdf", "powers": True},
    "no crosses": {"crosses": []},
    "sgd": {"optimiser": "sgd"},
    "momentum": {"optimiser": "momentum"},
    "adagrad": {"optimiser": "adagrad"},
    "squared error": {"loss": "squared-error"},
    "bpr": {"loss": "bpr"},
    "softmax": {"loss": "softmax"},
    "batch of 50,000": {"batch": 50_000, "epochs": 20},
    "likes weigh 5": {"weights": {"is_like": 5}},
    "no caution": {"caution": 0},
}
BOARDS = {
    "rankers": [
        "gbdt",
        *(name for name, kind in built_ins("rank").items() if name not in ("gbdt", "ensemble") and not kind.needs),
    ],
    "recipe": {name: name for name in ("wide-deep", "lr", "dnn")}
    | {title: {"use": "wide-deep", **settings} for title, settings in VARIATIONS.items()}
    | {"dnn, no caution": {"use": "dnn", "caution": 0}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("board", choices=BOARDS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    names = "impressions.parquet", "video_features_basic_pure.csv", "user_features_pure.csv"
    data = sw.load(*(given.folder / name for name in names), labels=["is_click", "long_view", "is_like"])
    board = sw.compare(data, ranker=BOARDS[given.board], seed=given.seed)
    show(board, as_json=False)
    print(
        "\nValidation log loss saved:",
        ", ".join(f"{row['name']} {row['details']['validation']:.4f}" for row in board["rows"]),
    )


if __name__ == "__main__":
    main()
