"""`make demo`: the main job on a sample pod. A terminal gets a shell; anything else gets a short command."""

import shlex
import signal
import subprocess
import sys
import tempfile
import time

from lab.sample import image, main_job, sample_pod


def show_and_run(pieces: list[list[str]], environment: dict[str, str], folder: str) -> int:
    print("\n$ " + " \\\n    ".join(map(shlex.join, pieces)), flush=True)
    return subprocess.run([word for piece in pieces for word in piece], env=environment, cwd=folder).returncode


def main() -> int:
    # Ctrl-C is the plugin's to handle. A handler, unlike SIG_IGN, is not passed on to it.
    signal.signal(signal.SIGINT, lambda *_: None)
    interactive = sys.stdin.isatty()
    with tempfile.TemporaryDirectory() as folder, sample_pod(folder) as environment:
        print("Pod `web` runs a web server on port 8080.")
        if interactive:
            print("In the shell, try `ps`, `ls $TARGET_ROOT/` and `wget -qO- localhost:8080`. Leave with `exit`.")
        command = [] if interactive else [["--", "sh", "-c", "ps -o pid,user,comm; ls $TARGET_ROOT/"]]
        code = show_and_run([*main_job(image("busybox")), *command], environment, folder)
        # The pod's status follows within a second or two.
        time.sleep(2.5)
        listed = show_and_run([["kubectl", "safedebug", "list"]], environment, folder)
    # A shell's own last exit code says nothing about the demo.
    return listed or (0 if interactive and code not in (124, 125) else code)


if __name__ == "__main__":
    sys.exit(main())
