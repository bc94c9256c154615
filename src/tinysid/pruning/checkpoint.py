"""A genetic search's state between generations, as a file of plain arrays."""

import hashlib
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tinysid.errors import OptionError
from tinysid.files import replacing
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.training.result import Trained


class Checkpoint:
    """Does nothing if the settings name no file. A file is only ever replaced by the search that it came from."""

    def __init__(self, problem: Problem, settings: Settings, method: str) -> None:
        self.problem = problem
        self.file = None if settings.checkpoint is None else Path(settings.checkpoint)
        digest = hashlib.sha256(repr((method, replace(settings, generations=None, checkpoint=None))).encode())
        for array in (problem.network.weight, problem.removable, problem.objective.y, problem.objective.samples.u):
            digest.update(array.tobytes())
        self.search = digest.hexdigest()

    def save(self, generation: int, subnets: Sequence[Subnet], genes: np.ndarray | None = None) -> None:
        if self.file is None:
            return
        with replacing(self.file) as scratch, scratch.open("wb") as file:
            np.savez_compressed(
                file,
                search=self.search,
                generation=generation,
                spent=self.problem.spent,
                genes=() if genes is None else genes,
                kept=[subnet.kept for subnet in subnets],
                weights=[subnet.weight for subnet in subnets],
                starts=np.concatenate([subnet.trained.starts for subnet in subnets], axis=1),
            )

    def load(self) -> tuple[int, list[Subnet], np.ndarray] | None:
        """The generations done, the subnets and the genes; None if there is nothing to resume."""
        if self.file is None or not self.file.exists():
            return None
        problem, subnets = self.problem, []
        try:
            with self.file.open("rb") as file:
                saved = dict(np.lib.npyio.NpzFile(file))
            if str(saved["search"]) != self.search:
                raise OptionError(
                    f"The checkpoint {self.file} is from a search with other data or options. "
                    "Delete it, or name another file."
                )
            starts = saved["starts"]
            for kept, weight in zip(saved["kept"], saved["weights"], strict=True):
                network = problem.network.with_weights(weight).keeping(kept)
                own, starts = np.hsplit(starts, [network.plan.dynamic])
                trained = Trained.of(network, problem.objective, own.copy(), problem.whole.trained.decay)
                subnets.append(problem.subnet(kept, trained))
            problem.spent = float(saved["spent"])
            return int(saved["generation"]), subnets, saved["genes"]
        except OptionError:
            raise
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise OptionError(f"{self.file} is not a checkpoint, or is damaged. Name another file.") from error
