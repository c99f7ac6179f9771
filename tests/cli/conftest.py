import pytest

pytest.register_assert_rewrite("support")

from support import write_dataset, write_spotter  # noqa: E402

ALL_SKIPPED = 77


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    return write_spotter("spotter")


@pytest.fixture
def data():
    return write_dataset("spots")


def pytest_sessionfinish(session, exitstatus):
    """Lets CTest show a file as skipped when none of its tests ran."""
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == pytest.ExitCode.OK and "passed" not in outcomes:
        session.exitstatus = ALL_SKIPPED
