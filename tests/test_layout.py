"""Imports point down the layers, never up."""

import ast
import subprocess
import sys
from pathlib import Path

import tinysid

SOURCE = Path(tinysid.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"estimators"},
    {"fleet", "study"},
    {"report"},
    {"export"},
    {"analysis"},
    {"fitting"},
    {"model"},
    {"display"},
    {"pruning"},
    {"selection"},
    {"training"},
    {"filtering"},
    {"network"},
    {"data"},
    {"jit"},
    {"parallel"},
    {"arrays", "errors", "files", "progress", "wording"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("tinysid."))


def test_imports_point_down():
    upward = {
        (path.relative_to(SOURCE).as_posix(), layer)
        for path in SOURCE.rglob("*.py")
        for layer in imported_layers(path)
        if DEPTH[layer] < DEPTH[path.relative_to(SOURCE).parts[0].removesuffix(".py")]
    }
    assert not upward


def test_help_loads_no_heavy_library():
    script = "import sys, tinysid.cli.app; print(*{'numpy', 'numba', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_every_public_name_loads():
    assert all(getattr(tinysid, name) for name in tinysid.__all__)
