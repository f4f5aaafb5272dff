"""A generated haggling game, played and scored by rules."""
