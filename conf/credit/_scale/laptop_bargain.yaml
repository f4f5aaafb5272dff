# [ours] On a CPU a model's rollouts take minutes for each episode. On bargain these two roles are scripted.
method:
  credit:
    rollout_agent: teacher
    rollout_partner: train_partner
