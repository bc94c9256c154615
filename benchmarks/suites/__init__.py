"""One module a suite. Its docstring gives the title and the method, and `run(bench)` returns Markdown."""
