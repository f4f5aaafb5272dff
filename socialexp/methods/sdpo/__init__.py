"""SDPO, a baseline: DPO on the segments in which a better and a worse ending of a dialogue differ."""
