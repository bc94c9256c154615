"""The model that users hold: a `Simulator` that can also be scored, printed and set to learn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tinysid.data.record import Record
from tinysid.files import PathLike
from tinysid.model.file import read_json
from tinysid.model.score import Score, score
from tinysid.model.simulator import Simulator
from tinysid.model.simulator import State as State

if TYPE_CHECKING:
    from tinysid.model.live import Live


class Model(Simulator):
    """A fitted model. It never changes, and keeps no state between calls."""

    def score(self, records: Record | Sequence[Record], warmup: int | None = None, horizon: int | None = None) -> Score:
        """The error after each record's warm-up: in free run, or `horizon` steps ahead."""
        return score(self, records, warmup, horizon)

    def equations(self, digits: int = 5) -> list[str]:
        """One step of the model, as assignments in the signals' names."""
        from tinysid.model.equations import equations

        return equations(self, digits)

    def online(self, delay: int = 0, **options: Any) -> "Live":
        """A copy that goes on learning, sample by sample. See `Live` for the options."""
        from tinysid.model.live import Live

        return Live(self, delay, **options)

    def _repr_html_(self) -> str:
        from tinysid.model.view import notebook_view  # Matplotlib takes long to load

        return notebook_view(self)


def load(path: PathLike) -> Model:
    """Open a model file."""
    return Model.from_document(read_json(path), str(path))
