"""The process behind ``tabrl`` and ``python -m tabrl``."""

import gc
import sys


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    from tabrl.cli.main import run

    code = run(sys.argv[1:])
    gc.freeze()  # which spares the interpreter one last search through them
    sys.exit(code)


if __name__ == "__main__":
    main()
