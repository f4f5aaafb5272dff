# @package _global_
# A data file may name its usual model and benchmark, as data/chats.yaml does.
defaults:
  - /model: ${oc.select:usual_model,smol}
  - /data: bargain
  - /benchmark: ${oc.select:usual_benchmark,bargain}
