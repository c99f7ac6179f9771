"""python -m kiln is the kiln command."""

from _kiln_command import main

main()
