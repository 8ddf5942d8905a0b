import contextlib
import os
import signal
import sys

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

# MINIMCP_FOLDER aims the tests at another copy, such as the generated single file. Servers that
# tests start must import the same copy as the tests do.
FOLDER = os.environ.get("MINIMCP_FOLDER", str(ROOT))
os.environ["PYTHONPATH"] = FOLDER
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of them compiles it afresh
sys.path.insert(0, FOLDER)

# A shell's background job ignores Ctrl-C, and the servers that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart():
    import minimcp

    with contextlib.suppress(ImportError):  # Once it is loaded, minimcp uses it at once.
        import orjson  # noqa: F401

    assert minimcp.__file__.startswith(os.path.join(FOLDER, "minimcp"))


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
