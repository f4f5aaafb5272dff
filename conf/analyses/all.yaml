# All three on any question benchmark, with its judge. Those by stage need policy=four_stage.
defaults:
  - free
  - _self_

stage_accuracy:
  judge: ${judge}
distractors:
  writer: ${judge}  # [ours] writes distractors for stories that come with none
