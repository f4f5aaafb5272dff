# @package _global_
# All tasks and the hard ones, from both seats, with hosted models as further rows.
benchmark:
  seats: both

hydra:
  sweeper:
    params:
      variant: savoir/sotopia_rl,savoir/full,savoir/gpt_4o,savoir/claude_3_5_sonnet,savoir/o1,savoir/deepseek_r1
      partner: self,api
      benchmark: sotopia,sotopia_hard
