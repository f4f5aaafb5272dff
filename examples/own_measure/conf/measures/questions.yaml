questions:
  _target_: asking.Questions
