"""Tests that need more than Python, such as a browser or the public data."""

import os

import pytest


def lacking(reason):
    """Skip the test, or fail it where every test must run."""
    (pytest.fail if os.environ.get("SOCIALEXP_TEST_ALL") else pytest.skip)(reason)
