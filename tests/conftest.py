from pathlib import Path
from types import SimpleNamespace

import pytest

from tinysid.cli.app import main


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
