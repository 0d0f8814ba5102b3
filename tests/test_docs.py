"""The manual's examples run."""

import re
from pathlib import Path

import slatewise as sw
from slatewise.simulator.shop import write_shop

ROOT = Path(__file__).parent.parent


def examples(language):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    return [block for page in pages for block in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def test_every_python_example_runs_and_every_config_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    files = write_shop(tmp_path, shoppers=300)
    for code in examples("python"):
        if module := re.match(r"# (\w+\.py)", code):
            Path(module[1]).write_text(code)
        else:
            exec(code, {})
    assert capsys.readouterr().out.count("sku-") == 10
    for config in examples("toml"):
        Path("config.toml").write_text(config)
        data = sw.load(*files, labels=["view", "purchase"])
        assert len(sw.train(data, "config.toml", effort="quick").recommend("shopper-1")) == 10
