"""Two-party social episodes: tasks, briefings, the turn loop and judges."""
