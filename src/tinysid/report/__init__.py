"""The validation report: a verdict, its checks, tables and plots, on one page."""
