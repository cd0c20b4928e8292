"""The `fscd` command. `arguments` reads the command line, and `commands` does the work."""

import io
import sys
from collections.abc import Sequence

from fscd.pipeline.cli.arguments import parser
from fscd.pipeline.runners.process import collect_less_garbage
from fscd.schemas.errors import InputError, RejectedError, RunError


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 2 on bad input, 3 on a rejected model, and 1 on any other failure."""
    arguments = parser().parse_args(argv)
    collect_less_garbage()
    from fscd.pipeline.cli import commands, console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may lack some characters.
    try:
        getattr(commands, arguments.command)(arguments)
    except (InputError, RejectedError, RunError, OSError) as error:
        print(f"fscd: {console.printable(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3 if isinstance(error, RejectedError) else 1
    except KeyboardInterrupt:
        print("fscd: interrupted. The next run goes on from here.", file=sys.stderr)
        return 130
    return 0
