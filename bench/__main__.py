"""python -m bench [GROUP...]: print medians and ratios. Run it through `make bench`."""

import os
import sys
import tempfile
from pathlib import Path

from bench import footprint, starting, streams
from bench.rig import Rig
from tests.support.cluster import RealCluster

GROUPS = {
    "usage": starting.usage,
    "one": starting.one_pod,
    "sidecars": starting.sidecars,
    "files": streams.files,
    "streams": streams.stdout_and_echo,
    "idle": footprint.idle,
    "many": starting.many_pods,
    "list": footprint.large_list,
}


def main(wanted: list[str]) -> None:
    if not set(wanted) <= GROUPS.keys() or "SAFEDEBUG_TEST_KUBECONFIG" not in os.environ:
        sys.exit(f"Usage: make bench [ONLY='GROUP...'], with groups from: {' '.join(GROUPS)}")
    with tempfile.TemporaryDirectory() as folder:
        cluster = RealCluster(os.environ["SAFEDEBUG_TEST_KUBECONFIG"], folder)
        version = cluster.get("/version")["gitVersion"]
        print(f"Kubernetes {version}, {os.cpu_count()} cores, Python {sys.version.split()[0]}\n")
        print("| Work | Ours | Baseline | Result | To reach | |\n|---|---|---|---|---|---|", flush=True)
        for name in wanted or GROUPS:
            namespace = cluster.create_namespace()
            try:
                GROUPS[name](Rig(cluster, namespace, Path(folder)))
            finally:
                cluster.delete_namespace(namespace)
                Rig(cluster, namespace, Path(folder)).await_no_pods()


if __name__ == "__main__":
    main(sys.argv[1:])
