"""The guide to buckets and clusters goes on from the tutorial's files, and prints what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from store import Bucket

GUIDES = Path(__file__).parents[4] / "docs/guides"


def blocks(page):
    text = (GUIDES / page).read_text()
    return re.findall(r"^```([\w-]+) ?(\S*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_guide():
    bucket = Bucket("shop")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    files = [block for block in blocks("tutorial.md") if block[1]]
    for language, name, text in files + blocks("scaling-out.md"):
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        for command, shown in re.findall(
            r"^\$ (.*)\n((?:[^$].*\n)*)", text * (language == "shell-session"), re.MULTILINE
        ):
            if command.startswith("aws s3 cp "):
                source, target = command.split()[3:5]
                bucket.put(
                    target.removeprefix("s3://shop/") + Path(source).name, Path(source).read_text()
                )
                continue
            ran = subprocess.run(
                command,
                shell=True,
                env={**os.environ, "PATH": path},
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            )
            # Ray starts its own lines with a date.
            own = re.sub(r"^\[?\d{4}-\d\d-\d\d .*\n", "", ran.stdout, flags=re.MULTILINE)
            assert re.sub(r"in [\d.]+ s", "in 0.00 s", own) == shown, command
            assert ran.returncode == 0
