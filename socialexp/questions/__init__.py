"""Multiple-choice questions about other minds: items, loaders and answer reading."""
