"""From Hydra's composed config to checked objects."""
