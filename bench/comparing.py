"""`--compare`: our memory must not follow the size of the outputs."""

import subprocess

from bench.rig import MB, Rig, row, timed

PODS = 3
_LINE = 64
# LINES POD: that pod has an odd line in the middle.
_WRITER = """[ "$(hostname)" = "$2" ] && odd="$(($1 / 2))s/x/y/"
seq 1000000001 $((1000000000 + $1)) | sed "s/$/ {filler}/; $odd"
"""


def compare(rig: Rig) -> None:
    pods, line = rig.pods(PODS), _WRITER.format(filler="x" * (_LINE - 12))
    peaks = []
    for mebibytes in (1, 128):
        words = ["safedebug", *pods, "--compare", "--", "sh", "-c", line, "sh", (mebibytes << 20) // _LINE, pods[0]]
        rig.peak = 0
        seconds = timed(lambda: rig.kubectl(*words, stdout=subprocess.DEVNULL))  # noqa: B023
        peaks.append(rig.peak)
        work = f"Peak memory of `--compare`, {PODS} pods of {mebibytes} MiB each"
        row(work, f"{seconds:.3g} s", "", f"{rig.peak / MB:.3g} MB", "< 100 MB", rig.peak < 100 * MB)
    row("Its growth", "", "", f"{(peaks[1] - peaks[0]) / MB:.2g} MB", "< 10 MB", peaks[1] - peaks[0] < 10 * MB)
