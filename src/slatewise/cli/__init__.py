"""The command line: argument parsing and display only."""

import sys
from pathlib import Path


def main() -> None:
    from slatewise.cli.commands import app

    sys.path.append(str(Path.cwd()))  # for plug-ins; last, so that it shadows nothing installed
    try:
        app(prog_name="slatewise")
    except Exception as error:
        from slatewise.core.errors import InputError

        if not isinstance(error, InputError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
