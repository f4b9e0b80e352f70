"""What a front end may use of this machine: its terminal, its standard streams, and files for what comes out."""

from kubectl_safedebug.base.spool import json_pieces
from kubectl_safedebug.local import stdio, terminal
from kubectl_safedebug.local.outputs import Capture, Lines, Outputs, PrefixedLines, Stored, unified
from kubectl_safedebug.local.recorder import Recorder
from kubectl_safedebug.operations.work import Work, settle_streams

__all__ = [
    "Capture",
    "Lines",
    "Outputs",
    "PrefixedLines",
    "Recorder",
    "Stored",
    "Work",
    "json_pieces",
    "settle_streams",
    "stdio",
    "terminal",
    "unified",
]
