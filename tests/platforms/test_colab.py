"""The cells of colab.ipynb, with google.colab faked and a folder for Drive. Run as a program, this is one runtime."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

PROJECT = Path(__file__).resolve().parents[2]
VOICE = "-Аня's $(touch x) 声"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Colab is Linux")


def cells(**form):
    notebook = json.loads((PROJECT / "colab.ipynb").read_text("utf-8"))
    first, *rest = ("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code")
    assert form.keys() <= set(re.findall(r"(\w+) = .* # @param", first))
    return ["\n".join([first, *(f"{name} = {value!r}" for name, value in form.items())]), *rest]


def fakes(drive):
    def mount(place):
        os.makedirs(place, exist_ok=True)
        if not Path(place, "MyDrive").exists():
            Path(place, "MyDrive").symlink_to(drive)

    return {
        "google.colab": SimpleNamespace(
            drive=SimpleNamespace(mount=mount, flush_and_unmount=lambda: Path("drive/MyDrive").unlink()),
            files=SimpleNamespace(download=lambda path: print("DOWNLOAD", path)),
        ),
        "IPython.display": SimpleNamespace(Audio=lambda filename: filename, display=lambda path: print("PLAY", path)),
    }


def execute(sources):
    namespace = {}
    for source in sources:
        exec(source, namespace)
    return namespace


@pytest.fixture
def drive(tmp_path):
    """It holds a copy of vcprep, and a zip of that."""
    copy = tmp_path / "Drive/vcprep-main"
    for name in ("vcprep", "presets"):
        shutil.copytree(PROJECT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, copy)
    # The copy saves a checkpoint after seconds instead of minutes.
    (module,) = (path for path in copy.rglob("*.py") if "\nSAVE_EVERY_S = " in path.read_text("utf-8"))
    module.write_text(re.sub("\nSAVE_EVERY_S = .*", "\nSAVE_EVERY_S = 1.0", module.read_text("utf-8")), "utf-8")
    shutil.make_archive(copy.parent / "vcprep", "zip", copy.parent, copy.name)
    return copy.parent


def zip_as_a_mac_does(folder, target):
    """With a top folder, resource forks, and UTF-8 names that are not marked as such."""
    with ZipFile(target, "w") as archive:
        for path in folder.iterdir():
            archive.write(path, f"{folder.name}/{path.name}")
            archive.writestr(f"__MACOSX/{folder.name}/._{path.name}", b"\0\5\26\7")
    marked = re.compile(rb"(PK\x03\x04\x14\x00|PK\x01\x02\x14\x03\x14\x00)\x00\x08")
    target.write_bytes(marked.sub(lambda match: match[1] + b"\0\0", target.read_bytes()))
    with ZipFile(target) as archive:
        assert not any(folder.name in name for name in archive.namelist())


@pytest.fixture
def start(drive, tmp_path, tiny_whisper):
    """Starts a runtime whose disk is empty, but for the tiny encoder under the name of the default one."""
    cached = tmp_path / "hub/models--openai--whisper-base"
    shutil.copytree(tiny_whisper, cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40, "utf-8")
    content = tmp_path / "content"
    environment = os.environ | {
        "HF_HUB_CACHE": str(cached.parent),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        # The real pip builds the project, offline, into a folder that comes before this environment's own vcprep.
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_TARGET": str(content / "site"),
        "PYTHONPATH": str(content / "site"),
    }
    started = []

    def start(**form):
        shutil.rmtree(content, ignore_errors=True)
        content.mkdir()
        command = [sys.executable, "-u", __file__, drive, json.dumps(form)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        started.append(subprocess.Popen(command, cwd=content, env=environment, start_new_session=True, **options))
        return started[-1]

    yield start
    for runtime in started:
        if runtime.poll() is None:
            os.killpg(runtime.pid, signal.SIGKILL)


@pytest.mark.heavy
def test_a_zip_trains_until_a_disconnect_and_a_folder_goes_on_from_there(drive, start, tmp_path):
    import soundfile
    from signals import manifest, phrase, save, talk

    from vcprep.voice.model.archive import read_archive

    recording = save(drive / "записи/声の録音/первая запись.wav", talk(24)[0])
    zip_as_a_mac_does(recording.parent, drive / "recordings.zip")
    save(drive / "a song.wav", phrase(2))
    home, dataset = drive / "vcprep-voices" / VOICE, tmp_path / "content/work/datasets" / VOICE

    first, said = start(voice_name=VOICE, steps=10_000), ""
    while len(saved := re.findall(r"Step (\d+) is saved in Drive", said)) < 2:
        line = first.stdout.readline()
        assert line, said
        said += line
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    assert {row["source"] for row in manifest(dataset)} == {"声の録音/первая запись.wav"}
    made = {path.relative_to(dataset) for pattern in ("clips/**/*.wav", "**/*.npy") for path in dataset.glob(pattern)}
    assert len(made) > 12
    assert not any(home.rglob("*.npy"))  # Drive gets no small files
    cut_short = home / "saved-work/checkpoint-b.zip"
    cut_short.write_bytes(cut_short.read_bytes()[:100_000])
    before = set(home.glob("saved-work/prepared-*"))

    step = int(saved[0])
    form = {"vcprep_from": "vcprep-main", "recordings": "записи", "convert_this": "a song.wav"}
    second = start(voice_name=VOICE, steps=step + 2, **form)
    said = second.communicate(timeout=600)[0]
    assert second.returncode == 0, said
    summary = json.loads((dataset / "runs/builtin/summary.json").read_text("utf-8"))
    assert (summary["resumed_from"], summary["steps"]) == (step, step + 2)
    # Whatever is made goes to Drive, so the new zips would hold anything that had been made again.
    assert all((dataset / path).exists() for path in made)
    for path in set(home.glob("saved-work/prepared-*")) - before:
        with ZipFile(path) as archive:
            assert not made & set(map(Path, archive.namelist()))
    assert read_archive(home / "model.safetensors", "model")[1]["speakers"] == [VOICE]
    assert Path(re.search("DOWNLOAD (.*)", said)[1]).read_bytes() == (home / "model.safetensors").read_bytes()
    (converted,) = home.glob("converted-*/a song.wav")
    assert soundfile.info(converted).duration == pytest.approx(soundfile.info(drive / "a song.wav").duration, abs=0.01)
    assert [soundfile.read(path)[0].std() > 0.005 for path in re.findall("PLAY (.*)", said)] == [True, True]


@pytest.fixture
def commands(drive, tmp_path, monkeypatch):
    """Lets cells run in this process. Python's commands are noted instead of run."""
    (tmp_path / "content").mkdir()
    monkeypatch.chdir(tmp_path / "content")
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    for name, module in fakes(drive).items():
        monkeypatch.setitem(sys.modules, name, module)
    noted, popen = [], subprocess.Popen

    def note(command, **options):
        noted.append(list(map(str, command)))
        return popen(["true"] if command[0] == sys.executable else command, **options)

    monkeypatch.setattr(subprocess, "Popen", note)
    monkeypatch.setattr(time, "sleep", lambda _, sleep=time.sleep: sleep(0.02))
    return noted


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_vcprep_comes_from_git_and_the_runtime_keeps_its_torch(drive, commands):
    from importlib.metadata import version

    git = ["git", "-C", drive / "vcprep-main", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *arguments], check=True)
    execute(cells(vcprep_from=(drive / "vcprep-main").as_uri())[:2])
    *_, option, constraints, project = commands[-1]
    assert (option, Path("work", constraints).read_text("utf-8")) == ("--constraint", f"torch=={version('torch')}")
    assert Path(project, "vcprep/__init__.py").is_file()


@pytest.mark.parametrize("driver", [None, "/opt/bin/nvidia-smi"])
def test_a_runtime_without_a_gpu_is_warned_of(commands, monkeypatch, capsys, driver):
    monkeypatch.setattr(shutil, "which", {"nvidia-smi": driver}.get)
    execute(cells()[:2])
    assert ("has no GPU" in capsys.readouterr().out) == (driver is None)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"vcprep_from": "vcprep"}, '"vcprep" is not in your Drive'),
        ({"vcprep_from": "vcprep-main/presets"}, "does not hold vcprep"),
        ({"voice_name": "../up"}, "Give the voice a name"),
        ({"recordings": " "}, "is not in your Drive"),
        ({"recordings": "."}, "holds the saved voices too"),
        ({"recordings": "half.zip"}, "half.zip cannot be unpacked"),
    ],
)
def test_a_wrong_field_is_named_and_drive_is_left_alone(drive, commands, form, message):
    (drive / "half.zip").write_bytes((drive / "vcprep.zip").read_bytes()[:5000])
    with pytest.raises(SystemExit, match=message):
        execute(cells(**form))
    assert not (drive / "vcprep-voices").exists()


def test_a_finished_model_and_the_work_before_a_damaged_zip_are_kept(drive, commands):
    saved = drive / "vcprep-voices/my voice/saved-work"
    saved.mkdir(parents=True)
    (saved.parent / "model.safetensors").write_bytes(b"finished")
    for number in range(3):
        with ZipFile(saved / f"prepared-{number}.zip", "w") as archive:
            archive.writestr(f"clip-{number}", b"sound")
    (saved / "prepared-1.zip").write_bytes((saved / "prepared-1.zip").read_bytes().replace(b"sound", b"noise"))
    dataset = execute(cells(recordings="vcprep-main/presets")[:3])["DATASET"]
    assert os.listdir(dataset) == ["clip-0"]
    assert os.listdir(saved) == ["prepared-0.zip"]
    assert [path.read_bytes() for path in saved.parent.glob("model-before-*")] == [b"finished"]


if __name__ == "__main__":
    sys.modules.update(fakes(sys.argv[1]))
    execute(cells(**json.loads(sys.argv[2])))
