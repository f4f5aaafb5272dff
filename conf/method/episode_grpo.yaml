# @package _global_
# [ours] A baseline: GRPO on the utility of whole episodes, with no credit for single utterances and no reward model.
defaults:
  - _dialogue_rl
  - /credit: _episode
  - _self_

method:
  _target_: socialexp.methods.episode_grpo.recipe.EpisodeGrpo
  name: episode_grpo
  policy: ${policy.dialogue}
  group_size: 8  # [ours] episodes of each task and seat
  malformed_penalty: 0.1  # [ours] how far an episode with a malformed turn falls below its group's worst utility
  both_seats: false  # [ours] an episode against itself trains both seats
  teamwork: 0.0  # [ours] how much of each seat's reward is then the seats' mean utility, and not its own
