from tests.support.in_process import call  # noqa: F401
