"""Runs a Python program with tickgraph in the place of ONNX Runtime."""

import argparse
import runpy
import sys
from pathlib import Path

from . import _profiles, install


def main() -> None:
    parser = argparse.ArgumentParser("python -m tickgraph.onnxruntime", description=__doc__)
    parser.add_argument("--profile", type=Path, metavar="DIR", help="write a profile of every session here")
    parser.add_argument("-m", action="store_true", dest="is_module", help="SCRIPT is the name of a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS...")
    options = parser.parse_args()
    if not options.command:
        parser.error("name the script to run")
    script = options.command[0]
    if not options.is_module and not Path(script).exists():
        parser.error(f"there is no file {script}")
    if options.profile:
        try:
            _profiles.write_all_to(options.profile)
        except OSError as error:
            parser.error(f"cannot make the folder for the profiles: {error}")

    install()
    sys.argv = options.command
    if options.is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(script).resolve().parent)
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
