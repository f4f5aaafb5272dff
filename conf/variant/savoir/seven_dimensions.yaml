# @package _global_
# Utility from all seven dimensions in equal parts.
defaults:
  - override /method: savoir

method:
  credit:
    weights:
      {knowledge: 1, believability: 1, secret: 1, social_rules: 1, financial_and_material_benefits: 1}
