from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.examples import example_copy
from tests.support.lab import Lab

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test ids: a gzip or zip holds the time, and workers must agree on ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared_file():
    """Other people's data, read in place from ../shared. Skips the test where it is absent."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of this project")
        return SHARED / name

    return find


@pytest.fixture
def lab(tmp_path, monkeypatch):
    return Lab(tmp_path, monkeypatch)


@pytest.fixture
def finished(tmp_path_factory):
    """A test's own copy of one of the example studies, by name."""
    return lambda name="fixed": example_copy(name, tmp_path_factory)
