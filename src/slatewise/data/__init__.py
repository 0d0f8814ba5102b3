"""Reading files, column roles, ids and the event log."""
