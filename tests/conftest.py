import os

import pytest
from hypothesis import HealthCheck, settings
from support import ROOT, existing

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Servers that tests start must import the same minimcp as the tests do.
os.environ["PYTHONPATH"] = str(ROOT)


def pytest_runtest_setup(item):
    if item.get_closest_marker("peers"):
        existing(ROOT / ".peers" / "npm" / "done", "run `make peers`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI skips no test, but this one skipped: {report.longrepr}"
    return report
