# @package _global_
defaults:
  - /model: smol
  - /data: bargain
  - /benchmark: bargain
