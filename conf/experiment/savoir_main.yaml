# @package _global_
# SAVOIR's main table: self-play and a fixed partner, on SOTOPIA and SOTOPIA-Hard.
# The paper's untrained rows are hosted models that are being shut down. Those who can reach them add the variants
# savoir/gpt_4o, savoir/claude_3_5_sonnet, savoir/o1 and savoir/deepseek_r1.
benchmark:
  seats: ${by_scale:both,listed}  # as in the paper, the model plays both seats

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: savoir/sotopia_rl,savoir/full
      partner: self,${by_scale:api,rules}
      benchmark: ${by_scale:'sotopia,sotopia_hard',bargain}
