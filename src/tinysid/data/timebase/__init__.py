"""From stamps to a sample time and unbroken runs."""
