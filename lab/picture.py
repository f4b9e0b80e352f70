"""`make picture`: run the main job in a real terminal, and draw what is then on its screen as SVG."""

import itertools
import shlex
import sys
import tempfile
import time
from html import escape
from pathlib import Path

import pexpect
import pyte

from kubectl_safedebug.model.request import DEFAULT_IMAGE
from lab.sample import main_job, sample_pod

COLUMNS, ROWS = 104, 40
CELL_WIDTH, LINE_HEIGHT, MARGIN = 8.4, 19, 16
COLORS = {"green": "#7ec987", "brown": "#e5c07b", "red": "#f07178", "cyan": "#6cc5d3"}
IN_THE_SHELL = ("ps -o pid,user,args | head -2", "ls $TARGET_ROOT/app $TARGET_ROOT/www", "exit")


def record() -> pyte.Screen:
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.Stream(screen)
    with tempfile.TemporaryDirectory() as folder, sample_pod(folder) as environment:
        environment |= {"PS1": "$ ", "PS2": "    ", "TERM": "xterm", "KUBECTL_SAFEDEBUG_IMAGE": DEFAULT_IMAGE}
        shell = pexpect.spawn("sh", env=environment, cwd=folder, dimensions=(ROWS, COLUMNS), encoding="utf-8")

        def answer(prompt: str, line: str | None) -> None:
            shell.expect(prompt)
            stream.feed(shell.before + shell.after)
            if line is not None:
                shell.sendline(line)

        lines = " \\\n".join(map(shlex.join, main_job(DEFAULT_IMAGE))).split("\n")
        for number, line in enumerate(lines):
            answer("    $" if number else r"\$ $", line)
        for line in IN_THE_SHELL:
            answer("# ", line)
        time.sleep(3)
        answer(r"\n\$ $", "kubectl safedebug list")
        answer(r"\n\$ $", None)
        shell.close()
    return screen


def draw(screen: pyte.Screen) -> str:
    rows = []
    for number in range(screen.cursor.y):
        cells = [screen.buffer[number][column] for column in range(len(screen.display[number].rstrip()))]
        spans = "".join(
            f'<tspan fill="{COLORS.get(color, "#d7dae0")}" font-weight="{"bold" if bold else "normal"}">'
            f"{escape(''.join(cell.data for cell in run))}</tspan>"
            for (color, bold), run in itertools.groupby(cells, lambda cell: (cell.fg, cell.bold))
        )
        rows.append(f'<text x="{MARGIN}" y="{MARGIN + LINE_HEIGHT * number + 14}" xml:space="preserve">{spans}</text>')
    width, height = round(COLUMNS * CELL_WIDTH + 2 * MARGIN), len(rows) * LINE_HEIGHT + 2 * MARGIN
    font = 'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" {font}>'
    return "\n".join([head, '<rect width="100%" height="100%" rx="8" fill="#1b1e24"/>', *rows, "</svg>\n"])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(draw(record()), encoding="utf-8")
