"""From records to a model: prepare them, search a family, prune, and finalize."""
