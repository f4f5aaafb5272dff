"""A dress rehearsal of a paid run: SAVOIR's ablation, once in peace and once with everything going wrong.

`make rehearsal` runs it, and docs/evidence.md explains it.
"""
