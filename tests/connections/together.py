"""Scenarios that mostly wait are run side by side, so that the suite waits once."""

from concurrent.futures import ThreadPoolExecutor


def side_by_side(scenarios, at_once=None):
    """`scenarios` maps a name to a function. All run to their end; each failure is reported under its name."""
    with ThreadPoolExecutor(at_once or len(scenarios)) as pool:
        futures = {name: pool.submit(scenario) for name, scenario in scenarios.items()}
    failures = []
    for name, future in futures.items():
        if failure := future.exception():
            failure.add_note(f"in the scenario: {name}")
            failures.append(failure)
    if failures:
        raise BaseExceptionGroup(f"{len(failures)} of {len(scenarios)} scenarios failed", failures)
