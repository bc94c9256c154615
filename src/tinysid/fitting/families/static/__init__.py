"""Models of tables. search.py compares nets that are solved directly (designs.py) with nets of trained units."""
