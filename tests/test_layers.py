"""A folder imports only from those before it, and light commands stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import valuefit as vf

ORDER = [
    "core", "features", "linalg", "problems", "approximators", "experience", "logs", "analysis",
    "learning", "incremental", "batch", "planning", "evaluation", "advice", "export", "experiments", "cli",
]  # fmt: skip
ROOT = Path(vf.__file__).parent


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module and node.module.split(".")[0] == "valuefit":
            for name in node.names:
                yield f"{node.module}.{name.name}".split(".")[1]


def test_folders_import_only_from_those_before_them():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ORDER)
    upward = [
        (str(path.relative_to(ROOT)), other)
        for place, folder in enumerate(ORDER)
        for path in (ROOT / folder).rglob("*.py")
        for other in imported_folders(path)
        if other in ORDER[place + 1 :]
    ]
    assert upward == []


def test_every_public_name_exists():
    for package in (vf, vf.problems, vf.features):
        assert all(getattr(package, name) is not None for name in package.__all__)


def test_help_does_not_import_numba():
    script = (
        "import sys; from valuefit.cli.main import main\n"
        "for tokens in (['--help'], ['train', '--help']): main(tokens)\n"
        "print('LOADED', {'numba', 'scipy', 'polars', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "train" in printed
    assert "--resume" in printed
    assert "LOADED set()" in printed
