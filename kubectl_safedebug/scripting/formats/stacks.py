"""The commonest stacks of a dump or a profile, in a few lines."""

from collections import Counter

from kubectl_safedebug.base.text import counted

Stack = tuple[str, ...]
"""The innermost frame comes first."""

DEEPEST = 6
_MOST = 5
_WIDEST = 150


def frames(stack: Stack, depth: int = DEEPEST) -> list[str]:
    more = [f"    ... {len(stack) - depth} more"] if len(stack) > depth else []
    return [*(f"    {frame[:_WIDEST]}" for frame in stack[:depth]), *more]


def busiest(samples: Counter[Stack]) -> str:
    """Stacks that end in the same frames count as one."""
    ends: Counter[Stack] = Counter()
    for stack, count in samples.items():
        ends[stack[:4]] += count
    lines = [f"The commonest stacks in {counted(samples.total(), 'sample')}:"]
    for stack, count in ends.most_common(_MOST):
        lines += [f"{count / samples.total():4.0%}{frames(stack)[0][2:]}", *(f"  {each}" for each in frames(stack[1:]))]
    return "\n".join(lines)
