import itertools
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from c_programs import Program

from tinysid.cli.app import main
from tinysid.export.writing import export_model


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout; tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared")
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its status, out and err."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def needs():
    """Skip a test whose programs are missing, except in CI, which must have them."""

    def check(*programs):
        for program in programs:
            if not shutil.which(program):
                (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {program}")

    return check


@pytest.fixture
def compiled(tmp_path, needs):
    """Export a model as C, and load it."""
    needs("gcc")
    folders = (tmp_path / str(index) for index in itertools.count())

    def build(model, precision, optimize="-O0", measure=None, **options):
        folder = next(folders)
        cost = export_model(model, folder, precision=precision, **options).cost
        program = Program(folder, optimize, measure or ("plant_adapt" if options.get("adaptive") else "plant_correct"))
        assert len(program.state) == cost.state_bytes
        assert program.library.plant_self_test() == 0
        return program

    return build
