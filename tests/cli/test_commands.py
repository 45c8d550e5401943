"""The command line, and the installed package."""

import inspect
import json
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from signals import cli, contents, phrase, save, talk

import vcprep
from vcprep.cli import cli as group
from vcprep.cli.terminal import Terminal
from vcprep.runtime.events import Progress

ROOT = Path(__file__).parents[2]


def test_every_command_is_a_public_function_that_takes_its_options():
    assert set(vcprep.__all__) == {
        *group.commands,
        "measure_loudness",
        "track_pitch",
        "VcprepError",
        "Cancelled",
        "Message",
        "Progress",
    }
    for name, command in group.commands.items():
        functions = (vcprep.slice, vcprep.train) if name == "run" else (getattr(vcprep, name),)
        accepted = {parameter for function in functions for parameter in inspect.signature(function).parameters}
        assert {option.name for option in command.params} - {"as_json"} <= accepted, name


def loaded_by(code, *arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    return set(
        subprocess.check_output([sys.executable, "-c", report + code, *arguments], text=True).split("\n")[-2].split()
    )


def test_help_and_slicing_import_nothing_heavy(tmp_path):
    assert not loaded_by("from vcprep.cli import main; main()", "--help") & {"numpy", "tqdm", "pydantic"}
    # Also a script without a __main__ guard, which multiprocessing would run again in every worker.
    slicing = loaded_by(
        "import vcprep; vcprep.slice(*sys.argv[1:])", save(tmp_path / "a.wav", phrase(2)), tmp_path / "out"
    )
    assert "soxr" in slicing
    assert not slicing & {"torch", "librosa", "scipy", "pydantic"}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("slice nowhere out", 1, "does not exist"),
        ("slice empty out", 1, "holds no recordings"),
        ("slice raw raw/out", 1, "inside RAW"),
        ("slice raw papers", 1, "thesis.txt"),
        ("slice raw out --max-seconds nan", 2, "--max-seconds"),
        ("run raw out --preset labtop", 2, "laptop"),
        ("train", 1, "no dataset"),
        ("convert raw raw/a.wav -o b.wav", 1, "neither"),
        ("convert papers/thesis.txt raw/a.wav -o b.wav", 1, "not a vcprep model"),
        ("doctor --machine papers/thesis.txt", 1, "not valid JSON"),
        ("exclude", 2, "Say which clips"),
    ],
)
def test_bad_input_gets_one_clear_message_and_changes_nothing(tmp_path, arguments, status, words):
    save(tmp_path / "raw/a.wav", phrase(1))
    (tmp_path / "empty").mkdir()
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/thesis.txt").write_text("years of work", "utf-8")
    before = contents(tmp_path, "**/*")
    done = cli(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert words in done.stderr
    assert contents(tmp_path, "**/*") == before


def test_the_dataset_is_found_or_the_candidates_are_listed(dataset):
    assert json.loads(cli("features", "--only", "pitch", "--json", cwd=dataset.parent).stdout)["pitch_computed"] == 0
    shutil.copytree(dataset, dataset.with_name("second"))
    assert "out, second" in cli("report", cwd=dataset.parent).stderr


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.heavy)])
def test_installed_elsewhere_it_runs_the_main_job(tmp_path, tiny_whisper, source):
    checkout = tmp_path / "checkout"
    for name in subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    ).splitlines():
        if (ROOT / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", checkout], check=True, capture_output=True)
        wanted = next(checkout.glob("dist/*.whl"))
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "all"],
        ):
            subprocess.run(["git", *command], cwd=checkout, check=True, capture_output=True)
        wanted = f"git+{checkout.as_uri()}"
    # The new environment borrows this one's libraries, but not its editable vcprep.
    venv.create(environment := tmp_path / "environment")
    places = sysconfig.get_paths("venv", {"base": environment, "platbase": environment})
    Path(places["purelib"], "libraries.pth").write_text("\n".join(site.getsitepackages()), "utf-8")
    install = [
        Path(places["scripts"], "python"),
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        wanted,
    ]
    subprocess.run(install, check=True, capture_output=True)
    shutil.rmtree(checkout, ignore_errors=True)
    assert Path(places["purelib"], "vcprep/demo.opus").stat().st_size < 10**6

    save(tmp_path / "raw/a.wav", talk(20)[0])
    command = [
        Path(places["scripts"], "vcprep"),
        "run",
        "raw",
        "out",
        "--preset",
        "cpu",
        "--encoder",
        tiny_whisper,
        "--max-steps",
        "2",
        "--json",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "enough to try" in done.stderr
    assert all(
        Path(path).stat().st_size > 10**4
        for path in [json.loads(done.stdout)["model"], *json.loads(done.stdout)["samples"]]
    )


def test_a_bar_in_a_log_file_is_plain_lines_with_the_time_left_once_known(capsys):
    terminal = Terminal()
    for done, left_s in ((1, None), (2, 75)):
        terminal(Progress(task="Work", done=done, total=4, seconds_left=left_s))
        terminal._bar.refresh()
    written = capsys.readouterr().err
    assert [line.partition("|")[0] for line in written.split("\n")] == ["Work:  25%", "Work:  50%", ""]
    assert ("\r" in written, written.count("left"), "01:15 left" in written) == (False, 1, True)
