"""Running other people's programs, and the job that every kind of install must do."""

import os
import subprocess
from pathlib import Path

from tests.support.cluster import images

ROOT = Path(__file__).resolve().parents[2]


def run(*command, code=0, **options):
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == code, f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def commit_all(folder):
    """Make `folder` a repository, whatever the user's own git settings."""
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost")
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for words in (("init",), ("add", "."), ("commit", "-m", "All")):
        run(*git, *words, env=environment)


def bare_environment(home, kubeconfig, *folders, kubectl):
    """A user whose PATH holds kubectl and `folders`, and so no Python."""
    (home / "only-kubectl").mkdir(exist_ok=True)
    if not (link := home / "only-kubectl" / "kubectl").exists():
        link.symlink_to(kubectl)
    return {
        "HOME": str(home),
        "PATH": os.pathsep.join(map(str, (*folders, link.parent))),
        "KUBECONFIG": str(kubeconfig),
        "KUBECTL_SAFEDEBUG_IMAGE": images.busybox,
    }


def do_the_main_job(pod, environment, *more):
    """A sidecar and then a command that sees the target, with a true exit code, and nothing left running."""
    before = len(pod.ephemeral_names())
    done = run(
        *("kubectl", "safedebug", *pod.arguments, "--sidecar", f"helper={images.busybox}", *more),
        *("--", "sh", "-c", 'cat "$TARGET_ROOT/www/index.html"; echo complaint >&2; exit 3'),
        code=3,
        env=environment,
        cwd=environment["HOME"],
    )
    assert (done.stdout, "complaint" in done.stderr) == ("app\n", True)
    assert [name.partition("-")[0] for name in pod.ephemeral_names()[before:]] == ["helper", "debug"]
    pod.wait_all_ended()
    return done
