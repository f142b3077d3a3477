"""Run the other programs and store their numbers: python regenerate.py [SCRIPT ...].

With no arguments every ``fit_*`` script beside this file is run. Each runs in a temporary folder
that holds the data as CSV files, and leaves its numbers there in ``output.json``.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from outside_data import DATA

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results.json"


def run(script, folder):
    program = "Rscript" if script.suffix == ".R" else sys.executable
    subprocess.run([program, script, HERE], cwd=folder, check=True)
    text = (folder / "output.json").read_text()
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.12g}"))


def store(output):
    """Merge a script's cases into the file, which has one line a case."""
    cases = json.loads(RESULTS.read_text()) | output
    lines = [f' "{name}": {json.dumps(cases[name])}' for name in sorted(cases)]
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    scripts = [HERE / Path(name).name for name in sys.argv[1:]] or sorted(HERE.glob("fit_*"))
    with tempfile.TemporaryDirectory() as folder:
        for name, build in DATA.items():
            build().to_csv(Path(folder, f"{name}.csv"), index=False)
        for script in scripts:
            store(run(script, Path(folder)))


if __name__ == "__main__":
    main()
