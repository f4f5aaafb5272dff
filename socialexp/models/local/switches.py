"""Process-wide settings of transformers."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import accelerate.utils.other
import transformers
from transformers.integrations import deepspeed

transformers.logging.disable_progress_bar()
# Saving a model would import DeepSpeed, which is slow and prints warnings, only to ask whether the model is
# one of its engines. None can be unless DeepSpeed has been imported already.
accelerate.utils.other.is_deepspeed_available = lambda: "deepspeed" in sys.modules


@contextmanager
def unsharded() -> Iterator[None]:
    """Hide the learner's ZeRO-3 config, which transformers would apply to every model that it loads."""
    learners = deepspeed._hf_deepspeed_config_weak_ref
    deepspeed.unset_hf_deepspeed_config()
    try:
        yield
    finally:
        deepspeed._hf_deepspeed_config_weak_ref = learners


@contextmanager
def quietly() -> Iterator[None]:
    usual = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(usual)
