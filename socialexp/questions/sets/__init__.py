"""The public question sets, and files of a user's own, each read into items."""
