"""What the frozen program runs."""

from kubectl_safedebug.cli.main import main

main()
