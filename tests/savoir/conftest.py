from tests.small import terse_model  # noqa: F401
