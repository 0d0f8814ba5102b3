"""The networks and losses of learnt channels."""
