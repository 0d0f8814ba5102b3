"""The point-in-time past, and the features, labels and time splits read from it."""
