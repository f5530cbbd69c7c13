"""``python -m Testing.benchmarks [--write] [NAME...]`` prints every figure beside its target, as Markdown.

``--write`` also puts each table in its place on the figures page.
"""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

from Testing.benchmarks.page import write
from Testing.real_data import DATA

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def section(name):
    """Run a benchmark in a process of its own, so that no other's imports, threads or memory touch its figures."""
    program = f"from Testing.benchmarks.rows import print_section; print_section({name!r})"
    with subprocess.Popen(
        [sys.executable, "-X", "utf8", "-uc", program], stdout=subprocess.PIPE, encoding="utf-8"
    ) as run:
        lines = []
        for line in run.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return None if run.returncode else "".join(lines)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--write", action="store_true")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
if not DATA.is_dir():
    sys.exit(f"The benchmarks need the real data. Set MOTIONMODEL_DATA; there is nothing at {DATA}.")

print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
missed, failed = 0, []
for name in options.names or NAMES:
    text = section(name)
    if text is None:
        failed.append(name)
        continue
    missed += text.count("| MISSED |")
    if options.write:
        write(name, text)
print(f"\nTargets missed: {missed}")
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)
