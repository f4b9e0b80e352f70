"""One command names the guilty function or class in its first 15 lines, under `restricted`, and harms nothing."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kubectl_safedebug.recipes.runtimes.table import RUNTIMES
from tests.recipes.readers import READERS, assert_damage_is_survived
from tests.recipes.shop import SERVICES, plant, start
from tests.support.waiting import PATIENCE

pytestmark = [pytest.mark.usefixtures("without_yama"), pytest.mark.every_case]
RUNTIME_OF = {"Go": "go", "Node": "node", "gunicorn": "python", "Java": "jvm"}
ONE_OF_EACH = ("Go", "Node 22", "gunicorn", "Java 21, virtual threads")
FILES = {"threads": "threads.txt", "profile": "profile.svg", "memory": "memory.txt"}


@contextmanager
def planted(pod, fault):
    """Node can only tell what is allocated while we watch, so its leak goes on."""
    over = threading.Event()

    def leak():
        while not over.wait(0.5 * PATIENCE):
            plant(pod, fault.request)

    if fault.request:
        plant(pod, fault.request)
    if fault.guilty == "rememberSessions":
        threading.Thread(target=leak).start()
    # The second lock of a deadlock is asked for 0.2 s after the first.
    time.sleep(0.3)
    try:
        yield
    finally:
        over.set()


@pytest.mark.long
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in ONE_OF_EACH else pytest.mark.wide) for name in SERVICES]
)
def test_the_guilty_code_is_named(name, recipe, cluster, make_namespace):
    pod = start(cluster, make_namespace("restricted"), name)
    for fault in SERVICES[name].faults:
        with planted(pod, fault):
            done = recipe(pod, fault.recipe, *[f"--param=seconds={2 * PATIENCE}"] * (fault.recipe != "threads"))
        assert done.code == 0 and fault.guilty in "\n".join(done.out.splitlines()[:15]), (
            f"{fault}\n{done.out}{done.err}"
        )
        assert "kernel's view" not in done.out and (done.folder / FILES[fault.recipe]).stat().st_size, done
        if fault.finding:
            assert done.pod["findings"][0]["check"] == fault.finding, done.out
            assert done.out.startswith(done.pod["findings"][0]["message"])
        if fault.recipe == "profile":
            texts = ElementTree.parse(done.folder / "profile.svg").iter("{http://www.w3.org/2000/svg}text")
            assert any(fault.guilty in each.text for each in texts)
        for path in filter(Path.exists, map(done.folder.joinpath, READERS)):
            assert_damage_is_survived(path, RUNTIMES[RUNTIME_OF[name.split()[0]]])
    pod.assert_unharmed()


def test_the_manual_lists_these_faults():
    page = (Path(__file__).parents[2] / "docs/runtimes.md").read_text()
    for name, service in SERVICES.items():
        cells = "; ".join(f"{each.title}: `{each.recipe}` names `{each.guilty}`" for each in service.faults)
        row = next((line for line in page.splitlines() if line.endswith(f" | {cells} |")), cells)
        assert all(word in row.split(" | ")[0] for word in name.replace(",", "").split()), row
