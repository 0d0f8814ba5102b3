"""The commands. Each imports what it needs when it runs, so that --help is instant."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

app = Typer(
    help="From an event log to a served, personalised feed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[Path, Argument(metavar="DIR", help="A model directory.")]
Output = Annotated[Path | None, Option("-o", "--output", help="A CSV file; standard output by default.")]
Encoding = Annotated[str | None, Option(help="Of text files, such as cp1252 or utf-16.")]
Size = Annotated[Literal["small", "medium", "large"] | None, Option(help="Of the simulated world; small by default.")]
Off = Annotated[str | None, Option(metavar="EFFECT,...", help="Effects to switch off in the simulated world.")]
Effort = Annotated[Literal["quick", "standard", "thorough"] | None, Option(help="How much to try.")]
Stage = Annotated[str | None, Option(metavar="NAME", help='A name, package.module:Class, or "none".')]
Entries = Annotated[str | None, Option(metavar="NAME,...", help="The entries to compare, or the one to use.")]
Formula = Annotated[str | None, Option("--value", metavar="FORMULA", help='Such as "click + 5 * purchase".')]
Events = Annotated[Path, Argument(help="The log: CSV or TSV (also gzipped), Parquet or JSON Lines.")]
Items = Annotated[Path | None, Option(help="A table of items and their attributes.")]
Users = Annotated[Path | None, Option(help="A table of users and their attributes.")]
Triples = Annotated[Path | None, Option(help="A knowledge graph: a table of head, relation and tail.")]
Config = Annotated[Path | None, Option(help="A slatewise.toml; flags win over it.")]
TimeFormat = Annotated[str | None, Option(help='Such as "%d/%m/%Y %H:%M".')]
Columns = Annotated[list[str] | None, Option(metavar="ROLE=NAME", help="A column's role; repeatable.")]
Labels = Annotated[list[str] | None, Option(metavar="NAME", help="An outcome to predict; repeatable.")]
Actions = Annotated[list[str] | None, Option(metavar="NAME=AS", help="As in seen=impression; repeatable.")]
Json = Annotated[bool, Option("--json", help="As JSON.")]


@app.command()
def train(
    events: Events,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The model directory to write.")],
    items: Items = None,
    users: Users = None,
    triples: Triples = None,
    config: Config = None,
    effort: Effort = None,
    seed: int | None = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    column: Columns = None,
    label: Labels = None,
    action: Actions = None,
    recall: Annotated[
        str | None, Option(metavar="NAME,...", help='The channels; "usual" stands for the defaults.')
    ] = None,
    preranker: Stage = None,
    ranker: Stage = None,
    value: Formula = None,
    reranker: Annotated[str | None, Option(metavar="NAME,...", help="Re-rankers, in the order to apply them.")] = None,
    layout: Stage = None,
    explore: Annotated[float | None, Option(metavar="SHARE", help="Of served pages to draw at random.")] = None,
) -> None:
    """Fit a funnel to a log, measure it, and save it with a report."""
    import slatewise as sw
    from slatewise.cli import display, flags
    from slatewise.core.settings import Settings
    from slatewise.funnel.directory import check_writable

    stages = {"recall": recall, "preranker": preranker, "ranker": ranker, "reranker": reranker, "layout": layout}
    settings = Settings.read(config).overridden(effort=effort, seed=seed, value=value, explore=explore, **stages)
    check_writable(output)
    data = flags.loaded((events, items, users, triples), settings.data, column, label, action, encoding, time_format)
    model = sw.train(data, settings)
    model.save(output)
    display.trained(model, output)


@app.command()
def compare(
    events: Events,
    items: Items = None,
    users: Users = None,
    triples: Triples = None,
    config: Config = None,
    effort: Effort = None,
    seed: int | None = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    column: Columns = None,
    label: Labels = None,
    action: Actions = None,
    recall: Entries = None,
    preranker: Entries = None,
    ranker: Entries = None,
    value: Formula = None,
    reranker: Entries = None,
    frontier: Annotated[str | None, Option(metavar="LABEL,LABEL", help="Trade these off in one network.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="For the frontier: an SVG, PNG or PDF file.")] = None,
    json: Json = False,
) -> None:
    """Train the entries of one stage on one split, and list them with paired intervals, training time and latency."""
    from slatewise.cli import comparisons, flags
    from slatewise.core.settings import Settings

    settings = Settings.read(config).overridden(effort=effort, seed=seed, value=value)
    stages = {"recall": recall, "preranker": preranker, "ranker": ranker, "reranker": reranker}
    comparisons.check_plot(plot, frontier)
    data = flags.loaded((events, items, users, triples), settings.data, column, label, action, encoding, time_format)
    comparisons.show(comparisons.run(data, settings, stages, frontier, plot), json)


@app.command(context_settings={"ignore_unknown_options": True})  # a formula may start with a minus
def revalue(
    directory: Model,
    value: Annotated[str, Argument(metavar="FORMULA", help='Such as "click + 5 * purchase".')],
) -> None:
    """Publish the model with another value formula. Nothing is trained again."""
    import slatewise as sw

    sw.open(directory).revalued(value).save(directory)
    print(f"Feeds are now ordered by {value}.")


@app.command()
def recommend(
    directory: Model,
    user: Annotated[str | None, Option(help="One user.")] = None,
    users: Annotated[Path | None, Option("--for", metavar="FILE", help="A table with a user column.")] = None,
    query: Annotated[str | None, Option(help="Search for this.")] = None,
    k: Annotated[int, Option("-k", help="Items in each feed.")] = 10,
    explain: Annotated[bool, Option("--explain", help="With --user: say why each item is there.")] = False,
    item: Annotated[list[str] | None, Option(help="With --explain: say where this item was lost; repeatable.")] = None,
    output: Output = None,
    encoding: Encoding = None,
) -> None:
    """Write feeds, as columns user, item, rank and score."""
    import slatewise as sw
    from slatewise.cli import display
    from slatewise.core.progress import Progress

    if (user is None) == (users is None):
        raise sw.InputError("Give either --user U or --for FILE.")
    if (explain and users) or (item and not explain):
        raise sw.InputError("--explain needs --user, and --item needs --explain.")
    display.check_output(output, users)
    model = sw.open(directory)
    if explain:
        display.explained(model.explain(user, item or (), k, query=query), model, output)
    else:
        feeds = model.recommend_for(users or [user], k, query=query, encoding=encoding, progress=Progress())
        display.table(feeds, output)


@app.command()
def score(
    directory: Model,
    rows: Annotated[Path, Argument(help="A table of user and item, and optionally time, query and context.")],
    output: Output = None,
    encoding: Encoding = None,
) -> None:
    """Write a calibrated probability for each label, in the order of the rows."""
    import slatewise as sw
    from slatewise.cli import display
    from slatewise.core.progress import Progress

    display.check_output(output, rows)
    display.table(sw.open(directory).score(rows, encoding=encoding, progress=Progress()), output)


@app.command()
def models(json: Annotated[bool, Option("--json", help="As a JSON list.")] = False) -> None:
    """List the channels, pre-rankers, rankers, re-rankers and layouts."""
    from slatewise.cli import display

    display.models(json)


@app.command()
def simulate(
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where to write the files.")],
    seed: int = 0,
    size: Size = None,
    off: Off = None,
) -> None:
    """Write the log and catalogues of a simulated marketplace."""
    from slatewise.cli import display, flags
    from slatewise.simulator.files import simulate

    display.simulated(simulate(output, size or "small", seed, flags.names(off)), output)


@app.command()
def experiment(
    directory: Annotated[Path | None, Argument(metavar="[DIR]", help="A model that has an experiment.")] = None,
    world: Annotated[Path | None, Option(metavar="DIR", help="Play this simulated world against the model.")] = None,
    url: Annotated[str | None, Option(help="With --world: play against this server of the model.")] = None,
    days: Annotated[int | None, Option(min=1, max=60, help="Simulated days to play; 7 by default.")] = None,
    layout: Annotated[str | None, Option(metavar="NAME,...", help="With no model: an arm for each layout.")] = None,
    config: Annotated[Path | None, Option(help="With no model: a slatewise.toml that names the arms.")] = None,
    effort: Effort = None,
    seed: int | None = None,
    size: Size = None,
    off: Off = None,
    json: Json = False,
) -> None:
    """Read a model's live A/B test. With --world, or with no model, run one in the simulator."""
    from slatewise.cli import experiments

    training = {"layout": layout, "config": config, "effort": effort, "seed": seed, "size": size, "off": off}
    experiments.show(experiments.run(directory, world, url, days, training), json)


@app.command()
def estimate(
    directory: Annotated[Path, Argument(metavar="DIR", help="A model that has been served while exploring.")],
    other: Annotated[Path, Argument(metavar="OTHER", help="The model to judge.")],
    days: Annotated[float, Option(min=0, help="How far back to take pages from.")] = 7,
    value: Formula = None,
    json: Json = False,
) -> None:
    """Estimate from the served pages whether another model would have done better."""
    import slatewise as sw
    from slatewise.cli import experiments

    experiments.show_estimate(sw.estimate(sw.open(directory), sw.open(other), days, value), json)


@app.command()
def demo(output: Annotated[Path, Option("-o", "--output", metavar="DIR")] = Path("demo")) -> None:
    """Simulate a small marketplace, train on it, and show a few pages."""
    from slatewise.cli.demo import run_demo

    run_demo(output)
