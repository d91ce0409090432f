from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from valuefit.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def public_data():
    """Gives the path of a public log, and skips the test if that is absent."""

    def find(name):
        if not (PUBLIC_DATA / name).exists():
            pytest.skip(f"{name} is not beside the checkout")
        return PUBLIC_DATA / name

    return find


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and gives its status, output and errors."""

    def run(*tokens):
        try:
            status = main([str(token) for token in tokens])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
