# @package _global_
# A data file may name its usual model and benchmark, as data/chats.yaml does.
defaults:
  - /model: ${oc.select:usual_model,qwen7b}
  - /data: sotopia_pi
  - /benchmark: ${oc.select:usual_benchmark,sotopia_hard}
