"""`python -m sceneadapt`."""

from sceneadapt.cli import main

main()
