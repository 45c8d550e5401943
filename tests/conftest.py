import functools
import json
import os
import shutil

import pytest
import warm_workers
from signals import save, set_config, talk

import vcprep
from vcprep.models import store
from vcprep.models.separator import WEIGHTS
from vcprep.runtime.context import Context
from vcprep.runtime.parallel import local

# Tests run side by side, and a torch thread that spins while it waits would starve the one that it waits for.
os.environ["OMP_WAIT_POLICY"] = "passive"
# No test reaches for the makers' hosts, and only those that ask for `models` have them.
os.environ["VCPREP_OFFLINE"] = "1"
if "VCPREP_MODELS" in os.environ:
    os.environ["VCPREP_TEST_MODELS"] = os.environ.pop("VCPREP_MODELS")


def lacking(reason):
    """CI provides everything, so there a test that cannot run has failed."""
    (pytest.fail if os.environ.get("VCPREP_TEST_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="module")
def models():
    folder = os.environ.get("VCPREP_TEST_MODELS", "")
    if not all(os.path.isfile(os.path.join(folder, each.name)) for each in (*store.FOR_DIARIZATION, store.DENOISER)):
        lacking("needs the pretrained models, in the folder that VCPREP_MODELS names")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCPREP_MODELS", os.path.abspath(folder))
        yield


@pytest.fixture(scope="session")
def whisper():
    from vcprep.models.words.source import BASE, find_whisper

    try:
        return find_whisper(Context(), BASE)
    except vcprep.VcprepError:
        lacking(f"needs {BASE} in Hugging Face's cache: hf download {BASE}")


@pytest.fixture
def tab():
    """A page in real Chromium. A script's error fails the test, and so does a request to any other host."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        lacking("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        page, problems, own = browser.new_page(), [], ("file:", "data:", "blob:", "http://127.0.0.1:")
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        yield page
        assert problems == []


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["VCPREP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["VCPREP_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session", autouse=True)
def _ask_torch_once():
    """Each question starts a Python and imports torch."""
    from vcprep.runtime.machine import probe

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probe, "_ask_torch", functools.cache(probe._ask_torch))
        yield


@pytest.fixture(scope="module", autouse=True)
def _warm_workers():
    """Commands that a test starts as programs have new workers, as a user's do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "WorkerProcess", warm_workers.WarmWorker)
        yield
    warm_workers.end_idle()


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    """The default encoder's architecture, with random weights."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = transformers.WhisperConfig(encoder_attention_heads=2, decoder_attention_heads=2, init_std=0.2, **sizes)
    transformers.WhisperModel(config).save_pretrained(folder := tmp_path_factory.mktemp("whisper"))
    return folder


@pytest.fixture(scope="session")
def tiny_hubert(tmp_path_factory):
    """As wide as ContentVec, but one layer deep."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.HubertConfig(
        num_hidden_layers=1, intermediate_size=32, conv_dim=[16] * 7, num_conv_pos_embeddings=8
    )
    transformers.HubertModel(config).save_pretrained(folder := tmp_path_factory.mktemp("hubert"))
    return folder


@pytest.fixture(scope="session")
def _sliced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-speakers")
    save(folder / "raw/ann/one.wav", talk(26, seed=1, hz=220, throat=1.15)[0])
    save(folder / "raw/bob/two.wav", talk(26, seed=2, hz=110, throat=0.85)[0])
    vcprep.slice(folder / "raw", folder / "out")
    vcprep.report(folder / "out")
    return folder / "out"


@pytest.fixture
def dataset(_sliced, tmp_path):
    """Two speakers, sliced and reported on, copied away from their recordings."""
    return shutil.copytree(_sliced, tmp_path / "out")


@pytest.fixture(scope="session")
def _prepared(_sliced, tiny_whisper, tmp_path_factory):
    folder = shutil.copytree(_sliced, tmp_path_factory.mktemp("prepared") / "out")
    assert vcprep.train(folder, encoder=tiny_whisper, preset="cpu", dry_run=True).dry_run
    set_config(folder, batch_size=2, threads=1)
    return folder


@pytest.fixture
def ready(_prepared, tmp_path):
    return shutil.copytree(_prepared, tmp_path / "ready")


@pytest.fixture
def demucs(tmp_path, monkeypatch):
    """A small Demucs with random weights. Writes them as their makers' export does, and can change their header."""
    pytest.importorskip("demucs")
    import torch
    from demucs.htdemucs import HTDemucs
    from safetensors.torch import save_file

    torch.manual_seed(0)
    options = {"sources": ["drums", "bass", "other", "vocals"], "channels": 8, "t_layers": 0, "segment": 4}
    state = HTDemucs(**options).state_dict()
    header = {"klass": "demucs.htdemucs.HTDemucs", "args": "[]", "kwargs": json.dumps(options)}
    monkeypatch.setenv("VCPREP_MODELS", str(tmp_path))
    return lambda **changes: save_file(state, tmp_path / WEIGHTS, header | changes)
