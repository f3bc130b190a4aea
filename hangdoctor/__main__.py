"""`python -m hangdoctor`."""

from hangdoctor.cli import main

if __name__ == "__main__":
    main()
