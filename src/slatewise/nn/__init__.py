"""The neural engine: one embedding table, one network, one trainer, one export."""
