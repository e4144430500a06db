"""`python -m recalibrax` is the command line."""

from recalibrax.app.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
