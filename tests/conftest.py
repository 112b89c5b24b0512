from pathlib import Path

import pytest
from support import Gate

pytest_plugins = ["e2e.s3_fixtures", "e2e.remote_fixtures"]


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


def pytest_make_parametrize_id(val):
    """Names vectors and files here, because pytest 7.2 fails on `ids=function` with an empty list."""
    if isinstance(val, Path):
        return val.stem
    return val["args"][0] if isinstance(val, dict) and "args" in val else None


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
