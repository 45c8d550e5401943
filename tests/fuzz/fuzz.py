"""Fuzz one parser with atheris: fuzz.py read_headers|read_table CORPUS_FOLDER [libFuzzer's options]"""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
with atheris.instrument_imports(include=["vcprep", "parsers"]):
    import parsers

if __name__ == "__main__":
    parser, corpus = getattr(parsers, sys.argv.pop(1)), Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(parsers.SEEDS[parser]):
        (corpus / f"seed-{number}").write_bytes(seed)
    atheris.enabled_hooks.add("str")
    atheris.Setup(sys.argv, parser)
    atheris.Fuzz()
