"""RecTools' SASRec for sequences.py, in the peers' environment. Prints its training time and NDCG@10 at each epoch."""

import json
import logging
import sys
import warnings
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet

warnings.simplefilter("ignore")
logging.disable(logging.INFO)
folder, mode, loss, negatives, rate, batch, epochs = sys.argv[1:]
train, truth = (pd.read_csv(f"{folder}/{name}.csv", dtype={"user": str, "item": str}) for name in ("train", "truth"))
columns = {"user_id": train.user, "item_id": train.item, "datetime": pd.to_datetime(train.time, unit="s")}
dataset, curve = Dataset.construct(pd.DataFrame(columns).assign(weight=1.0)), []


class Measuring(Callback):
    """The clock stops while it measures."""

    def on_train_epoch_end(self, trainer, module):
        global started
        seconds, model.is_fitted = perf_counter() - started, True
        lists = model.recommend(truth.user.to_numpy(), dataset, 10, filter_viewed=True, on_unsupported_targets="ignore")
        hits = lists.merge(truth, left_on=["user_id", "item_id"], right_on=["user", "item"])
        curve.append((seconds, float((1 / np.log2(1 + hits["rank"])).sum() / len(truth))))
        module.train()
        started = perf_counter() - seconds


def trainer():
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(max_epochs=int(epochs), accelerator="cpu", callbacks=[Measuring()], **quiet)


if mode == "tuned":
    adam = torch.optim.Adam
    torch.optim.Adam = lambda *given, **named: adam(*given, **named, fused=True)
seed_everything(0, verbose=False)
sizes = {"n_blocks": 2, "n_heads": 2, "n_factors": 64, "session_max_len": 50, "batch_size": int(batch)}
model = SASRecModel(
    **sizes,
    loss=loss,
    n_negatives=int(negatives),
    lr=float(rate),
    item_net_block_types=(IdEmbeddingsItemNet,),
    get_trainer_func=trainer,
)
started = perf_counter()
model.fit(dataset)
print(json.dumps(curve))
