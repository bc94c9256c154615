"""The default search for a model of a log in time: linear models, nets built on them, and the choice."""
