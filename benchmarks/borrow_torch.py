"""Make an environment that borrows this Python's packages, torch above all, and adds vcprep and what else is missing.

borrow_torch.py FOLDER WHEELS

If the folder WHEELS exists, nothing is taken from the network.
"""

import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

if __name__ == "__main__":
    folder, wheels = (Path(argument).resolve() for argument in sys.argv[1:])
    venv.create(folder, symlinks=sys.platform != "win32")
    places = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    # --system-site-packages would miss them where this Python is itself in a virtual environment.
    Path(places["purelib"], "borrowed.pth").write_text("\n".join(site.getsitepackages()), "utf-8")
    offline = ["--no-index", "--find-links", wheels, "--no-build-isolation"] if wheels.is_dir() else []
    wanted = ["--editable", Path(__file__).resolve().parent.parent, "pytest"]
    sys.exit(subprocess.call([Path(places["scripts"], "python"), "-m", "pip", "install", "-q", *offline, *wanted]))
