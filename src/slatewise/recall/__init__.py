"""Recall channels: each finds a few hundred items worth ranking."""
