"""Tests that need more than Python, such as a browser or the public data."""

import os

import pytest

from socialexp.errors import UserError
from socialexp.io.libraries import require


def lacking(reason):
    """Skip the test, or fail it where every test must run."""
    (pytest.fail if os.environ.get("SOCIALEXP_TEST_ALL") else pytest.skip)(reason)


def importable(*libraries):
    """Skip the test where one of these cannot be imported."""
    try:
        for name in libraries:
            require(name, "This test")
    except UserError as error:
        lacking(str(error))
