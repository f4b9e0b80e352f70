"""`make demo`: a greedy command, and then the main job, on a sample pod. Only a terminal gets a shell."""

import json
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.sample import MEMORY_LIMIT, image, main_job, sample_pod

GREEDY = "for i in $(seq 60); do dd if=/dev/zero bs=8M count=1 iflag=fullblock | sleep 600 & done; wait"


def show_and_run(pieces: list[list[str]], environment: dict[str, str], folder: str) -> int:
    print("\n$ " + " \\\n    ".join(map(shlex.join, pieces)), flush=True)
    return subprocess.run([word for piece in pieces for word in piece], env=environment, cwd=folder).returncode


def show_the_budget(environment: dict[str, str], folder: str) -> bool:
    """Whether the command was stopped, and the application never noticed."""

    def kubectl(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["kubectl", *words], env=environment, capture_output=True, text=True)

    namespace = kubectl("config", "view", "--minify", "-o=jsonpath={..namespace}").stdout
    page = f"/api/v1/namespaces/{namespace}/pods/web:8080/proxy/"
    print("This command wants 480 MiB of it. Meanwhile we keep asking the server for its page.")
    pieces = [["kubectl", "safedebug", "web", "--report", "report.json"], ["--", "sh", "-c", GREEDY]]
    answers: list[bool] = []
    with ThreadPoolExecutor(1) as threads:
        run = threads.submit(show_and_run, pieces, environment, folder)
        while not (answers and run.done()):
            answers.append(kubectl("get", "--raw", page, "--request-timeout=5s").returncode == 0)
    if run.result() != 125:
        return False
    report = json.loads(Path(folder, "report.json").read_text())
    if report["error"]["code"] != "over-budget":
        return False
    restarts = report["pods"][0]["application"]["restarts"]
    print(f"\nThe server answered {sum(answers)} of {len(answers)} requests, and was restarted {restarts} times.")
    return all(answers) and restarts == 0


def main() -> int:
    # Ctrl-C is the plugin's to handle. A handler, unlike SIG_IGN, is not passed on to it.
    signal.signal(signal.SIGINT, lambda *_: None)
    interactive = sys.stdin.isatty()
    with tempfile.TemporaryDirectory() as folder, sample_pod(folder) as environment:
        print(f"Pod `web` runs a web server on port 8080, and is limited to {MEMORY_LIMIT} of memory.")
        if not show_the_budget(environment, folder):
            sys.exit("The demo ends here: that command should have been stopped, with the server unharmed.")
        print("\nNow the usual work: a sidecar, a look at the application, and a file to take home.")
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
