# [ours] Scripted players take the clone's place in rollouts, which on a CPU would cost minutes an episode.
method:
  credit:
    rollout_agent: teacher
    rollout_partner: train_partner
