# @package _global_
# BigToM's training templates: 600 questions. [ours] The paper's own training split may not be public.
defaults:
  - _questions
  - _self_

data:
  name: bigtom
  source:
    _target_: socialexp.questions.sets.bigtom.BigToM
    split: train
    test_share: 0.25  # [ours] the share of the templates held out for testing, the same ones for every seed
    state_belief: false  # [ours] true keeps the sentence that gives the false belief away
    rationales: false  # [ours] true derives them from the templates, so that rules can be the teacher and the judge
