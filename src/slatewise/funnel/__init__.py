"""The runner, filters, the model directory, and the Recommender that users hold."""
