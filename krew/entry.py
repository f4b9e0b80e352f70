"""What the frozen program runs."""

import os
import sys

from kubectl_safedebug.cli.main import main

del sys.modules["ctypes"]
if "_PYI_USERS_VIRTUAL_ENV" in os.environ:
    os.environ["VIRTUAL_ENV"] = os.environ.pop("_PYI_USERS_VIRTUAL_ENV")
main()
