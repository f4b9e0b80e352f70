import pytest


@pytest.fixture
def session_of(cluster):
    """session_of(pod, **settings) is `debug()` on the test cluster."""
    import kubectl_safedebug

    def make(pod, **settings):
        where = {"kubeconfig": str(cluster.kubeconfig), "namespace": pod.namespace, "image": cluster.images.busybox}
        return kubectl_safedebug.debug(pod.name, **where | settings)

    return make
