"""Turn-level PPO, a baseline: a critic gives each turn of an episode its own advantage."""
