"""Runs the scripts that the command line names, which spares each the start of a job."""

import runpy
import sys
from pathlib import Path

scripts, sys.argv[1:] = sys.argv[1:], []
for script in scripts:
    runpy.run_path(str(Path(__file__).with_name(script)))
