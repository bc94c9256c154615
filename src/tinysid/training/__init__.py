"""Moving the weights of a network of fixed structure."""
