"""What a model says of its plant: Jacobians, gains, poles, responses and residuals."""
