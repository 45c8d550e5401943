"""Printed commands, pasted into the real shell of the system that the tests run on."""

import json
import os
import subprocess
import sys

import pytest

from vcprep.runtime.shell import shown

WORDS = [
    "numpy<2.3",
    "a b",
    "$HOME `id` $(id)",
    "%PATH%",
    "100%",
    'say "hi" & bye',
    "C:\\my voice\\",
    "a|b^c",
    "",
    "x=1,2",
]
if "WINECONFIGDIR" in os.environ:  # Wine's cmd removes carets before it expands variables; Windows' does so after
    WORDS = [word for word in WORDS if "%" not in word]


def test_a_pasted_command_gets_every_word_unchanged(tmp_path):
    (script := tmp_path / "echo it.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))", "utf-8")
    line = shown([sys.executable, script, *WORDS])
    command = f'cmd /d /s /c "{line}"' if os.name == "nt" else ["sh", "-c", line]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == WORDS
    assert list(tmp_path.iterdir()) == [script]


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"C:\Applio\env\python.exe", r"C:\Applio\env\python.exe"),
        ("numpy<2.3", '"numpy<2.3"'),
        ("R&B", '"R&B"'),
        ("a%TEMP%b", '"a"^%"TEMP"^%"b"'),
        ("C:\\my voice\\", '"C:\\my voice\\\\"'),
    ],
)
def test_words_for_command_prompt(word, typed):
    assert shown([word], windows=True) == typed
