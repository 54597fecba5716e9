"""Replay tests: the `fleet` fixture, and the options that choose where it runs.

pytest loads this wherever Motorcade is installed, so the harness is imported only on use.
"""

import contextlib
import re
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from motorcade_hil.fleet import Fleet

_STARTER = pytest.StashKey["FleetStarter"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("motorcade")
    group.addoption("--fleet-runtime", metavar="NAME", help="run every fleet here: sim or process")
    group.addoption(
        "--fleet-set",
        action="append",
        default=[],
        metavar="table.key=VALUE",
        help="override a key of every scenario",
    )
    group.addoption(
        "--fleet-out", metavar="DIR", type=Path, help="keep each test's run directory under DIR"
    )


class FleetStarter:
    """What the `fleet` fixture gives: `start` a scenario, and then use it as that `Fleet`."""

    def __init__(self, request: pytest.FixtureRequest, out: Path) -> None:
        self._request = request
        self._exits = contextlib.ExitStack()
        self._fleet: Fleet | None = None
        self.out = out

    def start(self, scenario: str | Path | Mapping[str, Any], *overrides: str) -> "Fleet":
        """Boot a scenario: a file beside the test, or its tables. Overrides are as for `--set`."""
        from motorcade import settings
        from motorcade_hil.fleet import Fleet
        from motorcade_hil.results import directory
        from motorcade_hil.scenario import Scenario, load_scenario

        if self._fleet is not None:
            raise RuntimeError("this test has started its fleet already")
        options, here = self._request.config.option, self._request.path.parent
        changes = [*overrides, *options.fleet_set]
        if options.fleet_runtime:
            changes.append(f"fleet.runtime={options.fleet_runtime}")
        if isinstance(scenario, Mapping):
            loaded = settings.convert(Scenario, dict(scenario), "scenario", here, changes)
        else:
            loaded = load_scenario(here / scenario, changes)
        self._request.node.user_properties.append(("motorcade_run", str(self.out)))
        self._fleet = self._exits.enter_context(Fleet(loaded, directory.prepare(self.out)))
        return self._fleet

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        if name.startswith("_") or self._fleet is None:
            raise AttributeError(f"{name}: call fleet.start(scenario) first")
        return getattr(self._fleet, name)

    def conclude(self) -> list[str]:
        """Finish the run, write its directory, and give what failed."""
        from motorcade_hil.results import directory

        if self._fleet is None:
            return []
        results = self._fleet.finish()
        directory.write(self.out, results)
        return results.failures

    def close(self) -> None:
        self._exits.close()


@pytest.fixture
def fleet(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[FleetStarter]:
    """A fleet of Motorcade nodes. The test also fails if the scenario's [expect] is not met."""
    kept = request.config.option.fleet_out
    name = re.sub(r"[^\w.-]+", "_", request.node.nodeid)[-200:]
    out = kept.absolute() / name if kept else tmp_path_factory.mktemp("run")
    starter = request.node.stash[_STARTER] = FleetStarter(request, out)
    with contextlib.closing(starter):
        yield starter


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Judges the run as part of the test, so that it fails instead of erring in teardown."""
    starter = item.stash.get(_STARTER, None)
    if starter is None:
        return (yield)
    item.add_report_section("call", "motorcade", f"run directory: {starter.out}")
    try:
        yield
    except Exception:
        with contextlib.suppress(Exception):  # the test's own failure is the one to show
            item.add_report_section("call", "motorcade failures", "\n".join(starter.conclude()))
        raise
    if failures := starter.conclude():
        pytest.fail("\n".join(failures), pytrace=False)
    return None
