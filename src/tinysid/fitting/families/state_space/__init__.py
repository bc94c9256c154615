"""The default search for a dynamic model: linear cores, a race of nets built on them, and the choice."""
