"""Spares Hydra work that changes no config. Composing was a third of the time that the tests take.

Commands in a process of their own still meet Hydra as it is.
"""

import functools

import omegaconf
from hydra._internal import defaults_list
from hydra.core.config_store import ConfigStore

# OmegaConf parses an interpolation anew at every use.
omegaconf.base.parse = omegaconf._utils.parse = functools.cache(omegaconf.grammar_parser.parse)
# Each composition copies all registered schemas, though the store copies any that it hands out.
ConfigStore.__deepcopy__ = lambda store, memo: store


def choices_if_needed(overrides, defaults, self_added, make=defaults_list._create_interpolation_map):
    """Hydra makes a config of all choices for every file, and only an interpolated default reads it."""
    return make(overrides, defaults, self_added) if any(one.is_interpolation() for one in defaults) else None


defaults_list._create_interpolation_map = choices_if_needed
