"""A pytest plugin that decides which tests run: `--quick` for `make test-quick`, and `--fail-on-skip` for CI.

A test gets the `daemon` marker by itself when it, one of its fixtures, or a helper function that they call starts a
daemon. One that does so in a way not seen here fails a quick run until it is marked by hand.
"""

import inspect
import re
from functools import cache
from pathlib import Path

import pytest

from support.programs import Sbx

TESTS = Path(__file__).parents[1]
# `sbx.start()` and `lab.police()`, the commands (`sbx run` starts a daemon that the test then stops), and mitmdump.
STARTS_A_DAEMON = re.compile(r'\.(start|start_service|police)\(|"daemon",\s*"(start|stop)"|"mitmdump"')


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked daemon or slow")
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as a failure")


def pytest_configure(config):
    config.addinivalue_line("markers", "daemon: starts a daemon, or uses one that a fixture started")
    config.addinivalue_line("markers", "slow: needs no daemon, but takes seconds")


@cache
def starts_a_daemon(function):
    """Whether the source of a test or fixture, or of a helper function that it names, starts a daemon."""
    unread, seen = [function], set()
    while unread:
        current = inspect.unwrap(unread.pop())
        if current in seen or not inspect.isfunction(current):
            continue
        seen.add(current)
        if Path(current.__code__.co_filename).is_relative_to(TESTS):
            source = inspect.getsource(current)
            if STARTS_A_DAEMON.search(source):
                return True
            called = (current.__globals__.get(name) for name in re.findall(r"(\w+)\(", source))
            unread += filter(inspect.isfunction, called)
    return False


def functions_of(item):
    """The test's own function, and that of every fixture which it uses, directly or not."""
    fixtures = item._fixtureinfo.name2fixturedefs.values()
    return [item.function, *(definition.func for definitions in fixtures for definition in definitions)]


# This comes before pytest's own selection, so that `-m daemon` works too.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    quick, others = [], []
    for item in items:
        if any(map(starts_a_daemon, functions_of(item))):
            item.add_marker("daemon")
        (others if item.get_closest_marker("daemon") or item.get_closest_marker("slow") else quick).append(item)
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=others)
        items[:] = quick


@pytest.fixture(autouse=True)
def no_daemon_in_a_quick_test(request):
    """Make `Sbx.start` fail, and look afterwards for the lock file of a daemon that some program started."""
    if not request.config.getoption("quick"):
        yield
        return
    folder = request.getfixturevalue("tmp_path") if "tmp_path" in request.fixturenames else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sbx, "start", refuse_daemon)
        yield
    if folder and any(folder.rglob("run/daemon.lock")):
        refuse_daemon()


def refuse_daemon(*arguments, **options):
    pytest.fail("this test starts a daemon, so it needs @pytest.mark.daemon")


def fail_if_skipped(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("fail_on_skip"):
        path, line, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason} ({path}:{line}), and --fail-on-skip allows no skip"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)
