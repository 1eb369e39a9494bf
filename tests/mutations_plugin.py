"""The part of `mutations.py` that runs inside pytest, to map the tests or to try a mutant."""

import json
import os
from pathlib import Path

import pytest


class Mapping:
    """Times the tests that `path` does not list yet, and tells coverage which one is running."""

    def __init__(self, path):
        self.path, self.failed = path, set()
        self.seconds = json.loads(path.read_text()) if path.exists() else {}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        """Only the first test to use a kernel reaches its generator, so its own tests go first."""
        items[:] = [item for item in items if item.nodeid not in self.seconds]
        items.sort(key=lambda item: not item.nodeid.startswith(("tests/core", "tests/cpu")))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        import coverage

        coverage.Coverage.current().switch_context(item.nodeid)

    def pytest_runtest_logreport(self, report):
        self.seconds[report.nodeid] = self.seconds.get(report.nodeid, 0) + report.duration
        if not report.passed:
            self.failed.add(report.nodeid)

    def pytest_sessionfinish(self, session):
        if not hasattr(session.config, "workerinput"):
            passed = {name: cost for name, cost in self.seconds.items() if name not in self.failed}
            self.path.write_text(json.dumps(passed, indent=0))


class Trial:
    """Runs the tests that `path` lists, in its order, and names the current one in a file."""

    def __init__(self, path):
        self.names, self.current = json.loads(path.read_text()), path.with_name("current")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        import oarlock

        assert Path(oarlock.__file__).is_relative_to(config.rootpath), "not the mutated copy"
        by_name = {item.nodeid: item for item in items}
        items[:] = [by_name[name] for name in self.names if name in by_name]

    def pytest_runtest_logstart(self, nodeid):
        self.current.write_text(nodeid)


def pytest_configure(config):
    for variable, plugin in [("MUTATIONS_SECONDS", Mapping), ("MUTATIONS_TESTS", Trial)]:
        if path := os.environ.get(variable):
            config.pluginmanager.register(plugin(Path(path)))
