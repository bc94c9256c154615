"""One model for each of many logs."""
