"""The command line: argument parsing and display only."""

import sys
from io import TextIOWrapper
from pathlib import Path


def main() -> None:
    from slatewise.cli.operations import app  # which has then been given every command

    sys.path.append(str(Path.cwd()))  # for plug-ins; last, so that it shadows nothing installed
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # ids come out as they went in, whatever the locale
    try:
        app(prog_name="slatewise")
    except Exception as error:
        from slatewise.core.errors import InputError

        if not isinstance(error, InputError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
