"""An optional folder, named by ``MOTIONMODEL_TESTBED_CACHE``, that keeps ``cines/`` and ``models/`` between runs.

Entries are named after the code that draws them, so they follow the test bed. Models do not follow the product:
delete ``models/`` when fitting or registration changes.
"""

import os
import pickle
import zlib
from pathlib import Path

SCENE_CODE = ("anatomy", "motion", "scenes")


def entry(folder, name, modules):
    """Where to keep what ``modules`` of the test bed made, or None if there is no cache."""
    if not (root := os.environ.get("MOTIONMODEL_TESTBED_CACHE")):
        return None
    version = zlib.crc32(b"".join(Path(__file__).with_name(f"{module}.py").read_bytes() for module in modules))
    Path(root, folder).mkdir(parents=True, exist_ok=True)
    return Path(root, folder, f"{name}-{version:08x}")


def stored(name, make):
    path = entry("cines", name, (*SCENE_CODE, "imaging", "cases"))
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    made = make()
    if path:
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(made))
        partial.replace(path)
    return made
