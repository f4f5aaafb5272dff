"""The built-in questions: generated stories whose truth is known, so that rules can rate reasoning."""
