"""What models are chosen by: folds, windows, the score, and tests for feedback and for stability."""
