"""A/B tests: read from the live log, whether real users or simulated ones wrote it."""
