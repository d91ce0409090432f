"""The `valuefit` command. Each command is the function of its own name, in the file of that name."""

import importlib.util
import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

from valuefit.core.errors import Error

_COMMANDS = ("train", "collect", "fit", "evaluate", "predict", "diagnose", "sweep", "reproduce", "export")


def _app(tokens: Sequence[str]) -> App:
    app = App(
        name="valuefit",
        help="Learn a value function and a policy from a simulator or a log, and say how far to trust it.",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for place, name in enumerate(_COMMANDS):
        wanted = not tokens or tokens[0] == name or tokens[0] not in _COMMANDS
        if wanted and importlib.util.find_spec(f"valuefit.cli.{name}"):
            app.command(getattr(importlib.import_module(f"valuefit.cli.{name}"), name), sort_key=place)
    return app


def main(tokens: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status. A failure is one message on standard error."""
    tokens = sys.argv[1:] if tokens is None else list(tokens)
    try:
        return _app(tokens)(tokens) or 0
    except Error as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
