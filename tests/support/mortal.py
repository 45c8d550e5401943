"""Runs the command line, and dies without any clearing up just before its nth rename or deletion."""

import itertools
import os
import sys

from vcprep.cli import main

if __name__ == "__main__":
    last, calls = int(sys.argv.pop(1)), itertools.count(1)

    def count(event, _arguments):
        if event in ("os.rename", "os.remove") and next(calls) == last:
            os._exit(9)

    sys.addaudithook(count)
    main()
