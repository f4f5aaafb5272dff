# @package method.credit
defaults:
  - _self_
  - optional _data@_global_: ${data}

# Only the ratios count. [stated] Sotopia-RL uses these three; [ours] for SAVOIR, which by one account has all seven.
weights:
  goal: 1
  relationship: 1
  knowledge: 1
  believability: 0
  secret: 0
  social_rules: 0
  financial_and_material_benefits: 0
