"""What the frozen program runs."""

import sys

from kubectl_safedebug.cli.main import main

sys.exit(main())
