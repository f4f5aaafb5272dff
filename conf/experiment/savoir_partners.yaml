# @package _global_
# One SAVOIR model, trained once, against the benchmark's partner, itself, and its untrained base model [ours].
# The paper's partners are GPT-4o (api=gpt_4o) and Gemini-3-Pro (variant=savoir/against_gemini_3_pro), which is shut down.
defaults:
  - override /method: savoir

benchmark:
  seats: ${by_scale:both,listed}  # as in the paper, the model plays both seats

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      partner: ${by_scale:api,rules},self,local
