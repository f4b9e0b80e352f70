import pytest

from tests.recipes.pods import JAVA, below_a_shell
from tests.support.cluster import images


@pytest.fixture(scope="module")
def java(cluster, restricted_namespace):
    return below_a_shell(cluster, restricted_namespace, images.java, JAVA)


@pytest.fixture(scope="module")
def python(cluster, restricted_namespace):
    return below_a_shell(cluster, restricted_namespace, images.python, ["/bin/python3", "/app/shop.py"])


@pytest.fixture
def recipe(cli):
    """recipe(pod, "threads", ...) runs it with the image of tools. Its files are in `.folder`."""

    def run(pod, name, *arguments, image=images.tools, start=False, **keywords):
        folder = cli.folder / f"out{len(list(cli.folder.glob('out*')))}"
        folder.mkdir()
        words = (*pod.arguments, "--recipe", name, "--image", image, "--collect-to", folder, *arguments)
        done = (cli.start if start else cli.run)(*words, **keywords)
        done.folder = folder
        return done

    return run
