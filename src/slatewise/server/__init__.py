"""The HTTP interface. It holds no ranking logic."""
