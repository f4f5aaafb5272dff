# @package _global_
# SmolLM2-135M cloned on CaSiNo, trained by episode GRPO, and scored before and after against the frozen cloned model.
# See docs/evidence.md. The numbers are in preset/camping/episode_grpo.yaml.
defaults:
  - override /method: episode_grpo
  - override /model: smol
  - override /data: casino
  - override /benchmark: casino
  - override /preset: camping/${method}
  - override /preset@_global_: laptop/${method}  # for a method that has no preset there

evaluate_before: true
