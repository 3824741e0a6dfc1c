"""Small exact fills get one factorised level; these fixtures send them through the cycle too."""

import pytest

from opsolve.solving import band


@pytest.fixture
def multigrid(monkeypatch):
    monkeypatch.setattr(band, "_MOST_ENTRIES", 0)


@pytest.fixture(params=["auto", "multigrid"])
def either(request):
    if request.param == "multigrid":
        request.getfixturevalue("multigrid")
