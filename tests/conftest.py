import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from opsolve.solving import band

matplotlib.use("Agg")
# The first call of a kernel compiles it, so no example has a deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def multigrid(monkeypatch):
    """Send small exact fills through the cycle, in place of one factorised level."""
    monkeypatch.setattr(band, "_MOST_ENTRIES", 0)


@pytest.fixture(params=["auto", "multigrid"])
def either(request):
    if request.param == "multigrid":
        request.getfixturevalue("multigrid")
