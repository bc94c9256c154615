"""The validation report, and the page and plot style that it shares with the study."""
