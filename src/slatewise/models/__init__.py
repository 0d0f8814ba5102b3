"""Named networks, by family. Each is a preset over the blocks in slatewise.nn."""
