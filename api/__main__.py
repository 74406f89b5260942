"""`python -m trainnet`."""

from trainnet.cli.main import main

main()
