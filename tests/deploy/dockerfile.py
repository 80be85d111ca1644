"""Follows the Dockerfile's steps in a folder, where there is no engine to build it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

_IMAGE_PATHS = re.compile(r"(?<![\w/])/(src|opt/tercet|models|tmp)\b")


def under(root, text):
    """The text with the image's absolute paths moved below `root`."""
    return _IMAGE_PATHS.sub(lambda path: f"{root}{path[0]}", text)


def build(root, arguments):
    """Run the build stage below `root`, and return the final stage's variables and entry point."""
    variables = {"PATH": f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.defpath}"}
    stage, folder, entry_point = 0, root, None
    for line in Path("Dockerfile").read_text().replace("\\\n", "").splitlines():
        instruction, _, rest = line.partition(" ")
        rest = under(root, rest)
        match instruction, stage:
            case "FROM", _:
                stage += 1
            case "ARG", _:
                name, _, default = rest.partition("=")
                variables[name] = arguments.get(name, default)
            case "WORKDIR", 1:
                folder = Path(rest)
                folder.mkdir(parents=True)
            case "COPY", 1:
                *sources, target = rest.split()
                for source in map(Path, sources):
                    (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / target)
            case "RUN", 1:
                subprocess.run(rest, shell=True, cwd=folder, env=os.environ | variables, check=True)
            case "ENV", 2:
                pairs = shlex.split(Template(rest).substitute(variables))
                variables |= dict(pair.split("=", 1) for pair in pairs)
            case "ENTRYPOINT", 2:
                entry_point = json.loads(rest)
    shutil.rmtree(folder)  # The final stage has no sources.
    return variables, entry_point
