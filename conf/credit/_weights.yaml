# @package method.credit
# The weight of each of the judge's dimensions in the utility. Only the ratios count.
# [stated] Sotopia-RL uses the first three. For SAVOIR that choice is [ours], and by one account it uses all seven.
# A game's file in data/ sets to 0 those that its rules do not score.
weights:
  goal: 1
  relationship: ${oc.select:credit.weights.relationship,1}
  knowledge: ${oc.select:credit.weights.knowledge,1}
  believability: 0
  secret: 0
  social_rules: 0
  financial_and_material_benefits: 0
