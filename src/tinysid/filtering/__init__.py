"""State correction and recursive weight updates, on bare networks."""
