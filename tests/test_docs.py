"""The manual's examples run."""

import re
from pathlib import Path

import slatewise as sw
from slatewise.simulator.blueprint import Blueprint
from slatewise.simulator.files import write_tables

ROOT = Path(__file__).parent.parent
CHEAP = {"recall": "popular,item-cf,query", "layout": "none"}  # for the stages that a config says nothing of


def examples(language):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    return [block for page in pages for block in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def test_every_python_example_runs_and_every_config_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write_tables(Blueprint(users=250, items=2_400, days=30), tmp_path)
    for code in examples("python"):
        if module := re.match(r"# (\w+\.py)", code):
            Path(module[1]).write_text(code)
        else:
            exec(code, {})
    assert len(re.findall(r"^(product|article|video)-\d+ ", capsys.readouterr().out, re.MULTILINE)) == 10
    data = sw.load("events.csv", "items.csv", labels=["click", "purchase"])
    for config in examples("toml"):
        Path("config.toml").write_text(config)
        cheap = {stage: own for stage, own in CHEAP.items() if stage not in config}
        assert len(sw.train(data, "config.toml", effort="quick", **cheap).recommend("shopper-1")) == 10
