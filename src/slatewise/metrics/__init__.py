"""Ranking and probability metrics."""
