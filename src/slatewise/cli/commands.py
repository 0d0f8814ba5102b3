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


@app.command()
def train(
    events: Annotated[Path, Argument(help="The log: CSV or TSV (also gzipped), Parquet or JSON Lines.")],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The model directory to write.")],
    items: Annotated[Path | None, Option(help="A table of items and their attributes.")] = None,
    users: Annotated[Path | None, Option(help="A table of users and their attributes.")] = None,
    config: Annotated[Path | None, Option(help="A slatewise.toml; flags win over it.")] = None,
    effort: Effort = None,
    seed: int | None = None,
    encoding: Encoding = None,
    time_format: Annotated[str | None, Option(help='Such as "%d/%m/%Y %H:%M".')] = None,
    column: Annotated[list[str] | None, Option(metavar="ROLE=NAME", help="A column's role; repeatable.")] = None,
    label: Annotated[list[str] | None, Option(metavar="NAME", help="An outcome to predict; repeatable.")] = None,
    action: Annotated[list[str] | None, Option(metavar="NAME=AS", help="As in seen=impression; repeatable.")] = None,
    recall: Annotated[str | None, Option(metavar="NAME,...", help="The recall channels.")] = None,
    ranker: Stage = None,
    reranker: Stage = None,
    layout: Stage = None,
) -> None:
    """Fit a funnel to a log, measure it, and save it with a report."""
    import slatewise as sw
    from slatewise.cli import display, flags
    from slatewise.core.settings import Settings
    from slatewise.funnel.directory import check_writable

    settings = Settings.read(config).overridden(
        effort=effort, seed=seed, recall=recall, ranker=ranker, reranker=reranker, layout=layout
    )
    check_writable(output)
    data = sw.load(
        events,
        items,
        users,
        columns=settings.data.columns | flags.roles(column or []),
        labels=label or settings.data.labels,
        actions=settings.data.actions | dict(flags.pairs(action or [], "--action", "seen=impression")),
        encoding=encoding or settings.data.encoding,
        time_format=time_format or settings.data.time_format,
    )
    model = sw.train(data, settings)
    model.save(output)
    display.trained(model, output)


@app.command()
def recommend(
    directory: Model,
    user: Annotated[str | None, Option(help="One user.")] = None,
    users: Annotated[Path | None, Option("--for", metavar="FILE", help="A table with a user column.")] = None,
    query: Annotated[str | None, Option(help="Search for this.")] = None,
    k: Annotated[int, Option("-k", help="Items in each feed.")] = 10,
    output: Output = None,
    encoding: Encoding = None,
) -> None:
    """Write feeds, as columns user, item, rank and score."""
    import slatewise as sw
    from slatewise.cli import display
    from slatewise.core.progress import Progress

    if (user is None) == (users is None):
        raise sw.InputError("Give either --user U or --for FILE.")
    display.check_output(output, users)
    feeds = sw.open(directory).recommend_for(users or [user], k, query=query, encoding=encoding, progress=Progress())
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
def serve(
    directory: Model,
    host: str = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535)] = 8000,
    workers: Annotated[int, Option(min=1, max=256, help="Processes; about one for each core.")] = 1,
) -> None:
    """Serve feeds and take events over HTTP."""
    from slatewise.core.progress import Progress
    from slatewise.server import serving

    serving.serve(directory, host, port, workers, Progress())


@app.command()
def models(json: Annotated[bool, Option("--json", help="As a JSON list.")] = False) -> None:
    """List the channels, rankers and layouts."""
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
    json: Annotated[bool, Option("--json", help="As JSON.")] = False,
) -> None:
    """Read a model's live A/B test. With --world, or with no model, run one in the simulator."""
    from slatewise.cli import experiments

    training = {"layout": layout, "config": config, "effort": effort, "seed": seed, "size": size, "off": off}
    experiments.show(experiments.run(directory, world, url, days, training), json)


@app.command()
def demo(output: Annotated[Path, Option("-o", "--output", metavar="DIR")] = Path("demo")) -> None:
    """Simulate a small marketplace, train on it, and show a few pages."""
    from slatewise.cli.demo import run_demo

    run_demo(output)
