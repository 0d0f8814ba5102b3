"""The commands that look after a model directory."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slatewise.cli.commands import Config, Effort, Model
from slatewise.cli.commands import app as app


@app.command()
def serve(
    directory: Model,
    host: Annotated[str, Option(help="Any but loopback needs SLATEWISE_KEY and SLATEWISE_ADMIN_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535)] = 8000,
    workers: Annotated[int, Option(min=1, max=256, help="Processes; about one for each core.")] = 1,
    retrain_every: Annotated[float | None, Option(min=0.001, metavar="HOURS", help="Retrain this often.")] = None,
) -> None:
    """Serve feeds and take events over HTTP."""
    from slatewise.core.progress import Progress
    from slatewise.server import serving

    serving.serve(directory, host, port, workers, retrain_every, Progress())


@app.command()
def retrain(
    directory: Model,
    config: Config = None,
    effort: Effort = None,
    trial: Annotated[
        float | None, Option(metavar="SHARE", help="Serve it to this share of users, as an A/B test.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Publish it even if it is worse.")] = False,
) -> None:
    """Train again on the first log and all that was served since. Servers switch to the result."""
    import slatewise as sw
    from slatewise.training.report import shown

    result = sw.retrain(directory, config, trial=trial, force=force, effort=effort)
    if both := result["comparison"]:
        new, current, lead = (
            shown(both[name], form) for name, form in (("new", ".4f"), ("current", ".4f"), ("lead", "+.4f"))
        )
        print(f"{both['measure']}: new {new}, in use {current}, lead {lead}")
    else:
        print("There is too little to compare the two versions on.")
    if not result["version"]:
        sys.stdout.flush()
        sys.exit("The new version is worse, and was not published. Pass --force to publish it all the same.")
    print(f"Published {result['version']}" + (f" to {trial:.0%} of the users." if trial else "."))


@app.command()
def versions(directory: Model) -> None:
    """List the versions that are kept, oldest first."""
    from slatewise.funnel import directory as stored

    with stored.readable(directory):
        folders = stored.Pointer.read(directory).folders(directory)
    roles = dict(zip(folders, ("in use", "on trial"), strict=False))
    for folder in stored.versions(directory):
        print(f"{folder.name}  {roles.get(folder, '')}".strip())


@app.command()
def rollback(
    directory: Model, version: Annotated[str | None, Argument(help="By default, the one before.")] = None
) -> None:
    """Go back to an earlier version, or end a trial. No live event is lost."""
    import slatewise as sw

    print(f"Version {sw.rollback(directory, version)} is in use.")


@app.command()
def promote(directory: Model) -> None:
    """End a trial by serving its candidate to everyone."""
    import slatewise as sw

    print(f"Version {sw.promote(directory)} is in use.")


@app.command()
def compact(directory: Model) -> None:
    """Move old live data to Parquet, and finish erasures. A server does this by itself."""
    import slatewise as sw

    sw.compact(directory)


@app.command()
def backup(directory: Model, to: Annotated[Path, Argument(metavar="TO", help="A new folder.")]) -> None:
    """Copy a model directory, even while it is served. To restore, copy the backup back in the same way."""
    import slatewise as sw

    sw.backup(directory, to)
