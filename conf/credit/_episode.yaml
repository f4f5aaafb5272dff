# @package method.credit
# For method=episode_grpo: the episode's utility, which all of its tokens share.
defaults:
  - _weights
  - _self_

_target_: socialexp.methods.utility.Utility
