"""Write data/vcprep.csv: this export's list with full paths, as F5-TTS demands. Run it in F5-TTS's own folder."""

import csv
from pathlib import Path

if __name__ == "__main__":
    export, target = Path(__file__).resolve().parent, Path("data/vcprep.csv")
    if not target.parent.is_dir():
        raise SystemExit("There is no folder called data here. Run this in F5-TTS's own folder.")
    with open(export / "metadata.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter="|")
    with open(target, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="|").writerows([header, *((export / path, text) for path, text in rows)])
    print(f"Listed {len(rows)} clips in {target}.")
