# @package _global_
# Behaviour cloning with data=chats. A file may have any size, and the papers' 500 steps would learn a small one by heart.
# These are the numbers that differ from the groups' files. Every one is [ours].

method:
  cloning: {learning_rate: 3.0e-4, steps: null, epochs: 3}  # a rate for LoRA
