"""What every page and plot shares: one style, the HTML templates, and the wiring diagram of a network."""
