"""The options of `fit`, as flags of the commands that share them."""

from collections.abc import Callable

from tinysid.cli.reading_options import Command, option, with_group
from tinysid.fitting.options import OPTIONS


def with_fit_options(name: str = "fit") -> Callable[[Command], Command]:
    """Add the fit options that the named command takes. It gets those given as a dict named `options`."""
    group = [
        option(key, entry.values.typed, entry.values.metavar, entry.help)
        for key, entry in OPTIONS.items()
        if name not in entry.not_for
    ]
    return lambda command: with_group(command, "options", group, dict)
