"""From a user's records to samples that the solvers can trust. `samples.prepare` runs the steps in order."""
