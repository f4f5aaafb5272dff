"""The tasks that `task=` selects, and the code that runs one job."""
