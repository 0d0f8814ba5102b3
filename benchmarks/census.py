"""The multi-task heads on Census-Income KDD, as in the MMoE paper: income and "never married" together.

    .venv/bin/python benchmarks/census.py FOLDER [--seeds 0 1 2]

FOLDER holds the data set's train and test files. Education and marital status are left out. The paper validates on
half of the test file; Slatewise validates within the training file, and only the other half is scored.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import slatewise as sw
from slatewise.metrics.probabilities import auc

LABELS = ["income", "never_married"]
EDUCATION, MARITAL_STATUS, INCOME = 4, 7, 41  # columns
CODES = (2, 3, 36, 38)  # columns whose numbers name categories


def read(folder: Path, part: str) -> pd.DataFrame:
    rows = pd.read_csv(next(folder.glob(f"*{part}*")), header=None, skipinitialspace=True, keep_default_na=False)
    labels = {"income": rows[INCOME] == "50000+.", "never_married": rows[MARITAL_STATUS] == "Never married"}
    return rows.drop(columns=[EDUCATION, MARITAL_STATUS, INCOME]).add_prefix("c").assign(**labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rankers", nargs="+", default=["shared-bottom", "mmoe", "ple", "gbdt"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    given = parser.parse_args()
    data = sw.load(read(given.folder, "train"), labels=LABELS, columns={"category": [f"c{n}" for n in CODES]})
    test = read(given.folder, "test").sample(frac=0.5, random_state=0)
    for name in given.rankers:
        scores = [sw.train(data, ranker=name, seed=seed, progress=False).score(test) for seed in given.seeds]
        aucs = [np.mean([auc(own[label].to_numpy(), test[label].to_numpy()) for own in scores]) for label in LABELS]
        print(f"| {name} | {aucs[0]:.4f} | {aucs[1]:.4f} |", flush=True)


if __name__ == "__main__":
    main()
