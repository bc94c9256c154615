"""From a file or a stream of any format to a table of columns."""
