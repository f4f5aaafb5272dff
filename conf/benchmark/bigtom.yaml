# @package _global_
# BigToM's held-out templates: 200 questions. benchmark.path may name a copy of bigtom.csv.
defaults:
  - _questions
  - _self_

benchmark:
  name: bigtom
  source:
    _target_: socialexp.questions.sets.bigtom.BigToM
    split: test  # or all, for a model that was not trained on BigToM
    test_share: 0.25  # [ours] the share of the templates held out for testing, the same ones for every seed
    state_belief: false  # [ours] true keeps the sentence that gives the false belief away
    rationales: ${oc.select:data.source.rationales,false}  # [ours] true lets rules grade the stages of reasoning
