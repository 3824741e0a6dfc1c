import matplotlib
from hypothesis import HealthCheck, settings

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
