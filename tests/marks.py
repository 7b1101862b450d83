import pytest


def slow(*values, id=None):
    """A case of a parametrized test that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow, id=id)


def slow_except(cases, *quick):
    """Most of a test's time is compiling, so `make test` keeps a case for each code path."""
    assert all(case in cases for case in quick)
    return [case if case in quick else slow(case) for case in cases]
