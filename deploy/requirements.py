"""Print what an image of one flavor installs: light, full or cuda."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
full = project["dependencies"]
flavors = {
    "light": [requirement for requirement in full if not requirement.startswith("onnx")],
    "full": full,
    "cuda": full + project["optional-dependencies"]["cuda"],
}
print(*flavors[sys.argv[1]], sep="\n")
