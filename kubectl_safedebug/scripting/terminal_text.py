"""A terminal's output as plain text. Prompts come wrapped in escapes, and line editors redraw as one types."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-Z\\^-~])")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\x07\x1b]{0,1024}\x1b?|[ -/]{0,4})\Z")
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f]"
_TOKEN = re.compile(rf"({_ESCAPE.pattern}|\n|{_CONTROL})")
_CURSOR = re.compile(r"\x1b\[([0-9]{0,4})([CDGK])")
_LONGEST_LINE = 1 << 18


class TerminalText:
    """Gives two views of the same output: the text so far, for patterns, and finished lines as they were left."""

    def __init__(self) -> None:
        self._held = ""
        self._line = ""
        self._column = 0

    def feed(self, output: str) -> tuple[str, str]:
        """The new text without escapes and carriage returns, and the lines that it finished."""
        output = self._held + output
        unfinished = _UNFINISHED_ESCAPE.search(output)
        cut = unfinished.start() if unfinished else len(output)
        self._held = output[cut:]
        text, lines = [], []
        for index, token in enumerate(_TOKEN.split(output[:cut])):
            if token == "\n":
                text.append(token)
                lines.append(self.flush() + token)
            elif index % 2:
                self._move(token)
            elif token:
                text.append(token)
                self._print(token)
                if len(self._line) > _LONGEST_LINE:
                    lines.append(self.flush())
        return "".join(text), "".join(lines)

    def flush(self) -> str:
        """The line that is not finished."""
        line, self._line, self._column = self._line, "", 0
        return line

    def _print(self, text: str) -> None:
        end = self._column + len(text)
        self._line = self._line[: self._column].ljust(self._column) + text + self._line[end:]
        self._column = end

    def _move(self, control: str) -> None:
        found = _CURSOR.fullmatch({"\r": "\x1b[G", "\b": "\x1b[D"}.get(control, control))
        if not found:
            return
        number = int(found[1] or 0)
        if found[2] == "K":
            self._line = self._line[: self._column] if number == 0 else ""
        else:
            steps = number or 1
            column = {"C": self._column + steps, "D": self._column - steps, "G": steps - 1}[found[2]]
            self._column = min(max(column, 0), _LONGEST_LINE)
