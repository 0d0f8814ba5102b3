import os
import shutil
import subprocess
import sys
from pathlib import Path

import logs
import pytest
from hypothesis import HealthCheck, settings

import slatewise as sw
from slatewise.funnel.recommender import Recommender
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.files import write_world

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

TESTS = Path(__file__).parent


@pytest.fixture(scope="session")
def trained_shop():
    return logs.train(logs.purchases(), logs.catalogue(), ranker="gbdt", repeats=False).trained


@pytest.fixture
def shop(trained_shop):
    """A model with no live events yet."""
    return Recommender(trained_shop)


@pytest.fixture(scope="session")
def saved_shop(trained_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "shop"
    Recommender(trained_shop).save(folder)
    return folder


@pytest.fixture
def shop_directory(saved_shop, tmp_path):
    return Path(shutil.copytree(saved_shop, tmp_path / "shop"))


@pytest.fixture
def cli(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "slatewise", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=600)

    return run


@pytest.fixture(scope="session")
def public_data():
    folder = TESTS.parent.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """A simulated world's files in "world", and in "shop" a model trained on them that has an experiment."""
    folder = tmp_path_factory.mktemp("market")
    write_world(Blueprint(users=400, items=2_400, days=25, visits=0.4), folder / "world")
    arms = {"learnt": {}, "articles": {"layout": {"use": "fixed", "template": ["article"]}, "ranker": "none"}}
    data = sw.load(*(folder / "world" / f"{name}.csv" for name in ("events", "items", "users")))
    sw.train(data, effort="quick", experiment={"name": "pages", "arms": arms}, progress=False).save(folder / "shop")
    return folder
