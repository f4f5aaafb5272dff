"""`task=trial`: a little of every stage on the real hardware, and a forecast of the whole command."""
