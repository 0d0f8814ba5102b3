"""Fits a funnel: windows, automatic choices, evaluation and the report."""
