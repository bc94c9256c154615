"""Run suites, and rewrite their sections of docs/benchmarks.md."""

import argparse
import importlib
import pkgutil
import re
import tempfile
from pathlib import Path

from benchmarks import suites
from benchmarks.harness import HERE, Bench

NAMES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder of train*.csv and test*.csv for each set")
    parser.add_argument("--suite", action="append", choices=NAMES, help="run only this one; repeatable")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--environments", type=Path, default=HERE / ".environments", help="where peers are installed")
    parser.add_argument("--page", type=Path, default=HERE.parent / "docs" / "benchmarks.md")
    arguments = parser.parse_args()
    for name in arguments.suite or NAMES:
        suite = importlib.import_module(f"benchmarks.suites.{name}")
        with tempfile.TemporaryDirectory() as scratch:
            results = suite.run(Bench(arguments.data.resolve(), arguments.environments, Path(scratch), arguments.seeds))
        if name.startswith("pruning"):
            results += f"\n\nRun with `--seeds {arguments.seeds}`."
        section = f"<!-- {name} -->\n## {suite.__doc__.strip()}\n\n{results.strip()}\n<!-- /{name} -->"
        print(section, flush=True)
        page = arguments.page.read_text(encoding="utf-8") if arguments.page.exists() else ""
        before, *after = re.split(f"<!-- {name} -->.*<!-- /{name} -->", page, flags=re.DOTALL)
        arguments.page.write_text(before + section + after[0] if after else f"{page}\n{section}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
