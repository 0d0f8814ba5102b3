"""Channels that are trained by gradient descent, and served without torch."""
