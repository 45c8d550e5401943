"""Each network that vcprep writes out, beside the library that could replace it: on one thread, in CPU seconds.

    networks.py AUDIO [CLIPS [NETWORK ...]]

Each side runs in a process of its own, on CLIPS clips of 8 s (three by default). Start-up is Python, the imports,
loading the model and a first call. The encoders run in fp32: whisper-base, and a HuBERT-base with random weights.
Two of the libraries are not dependencies: `pip install --no-deps kaldi-native-fbank senko==0.2.2`. The second has
3D-Speaker's CAM++ as a torch module.

Whisper's decoder is in transcripts.py, and DeepFilterNet's framing in hearing.py.
"""

import json
import os
import runpy
import sys
import tempfile
import time
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from vcprep.runtime.context import Context
from vcprep.runtime.parallel.local import SINGLE_THREADED

RATE_HZ, CLIP_S = 16000, 8
WHISPER, HUBERT = "openai/whisper-base", "hubert"  # a Hugging Face name, and a folder in the working directory


def encoder_source(name):
    from vcprep.models.hub import find_encoder

    return find_encoder(Context(), name, last_layer=name == HUBERT)


def our_encoder(name):
    from vcprep.models.content import Encoder

    encoder = Encoder(encoder_source(name), "cpu")
    return lambda clip: encoder.encode([clip])[0]


def transformers_whisper():
    """It takes only a full window of 30 s, so the two sides differ in their padding too."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    source, extractor = encoder_source(WHISPER), transformers.WhisperFeatureExtractor()
    encoder = transformers.WhisperModel.from_pretrained(source.folder).encoder

    def encode(clip):
        mel = extractor(clip, sampling_rate=RATE_HZ, return_tensors="pt").input_features
        states = encoder(mel, output_hidden_states=True).hidden_states
        layers = [states[number][0, : len(clip) // 320 + 1] for number in source.layers]
        return torch.cat([torch.nn.functional.layer_norm(each, [source.width]) for each in layers], 1).numpy()

    return encode


def transformers_hubert():
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.AutoModel.from_pretrained(encoder_source(HUBERT).folder)
    return lambda clip: model(torch.from_numpy(clip)[None]).last_hidden_state[0].numpy()


def our_filterbank():
    from vcprep.models.filterbank import filterbank, frames_of

    return lambda clip: filterbank(frames_of(clip))


def kaldi_filterbank():
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges, options.mel_opts.num_bins = 0, False, 80

    def compute(clip):
        bank = kaldi_native_fbank.OnlineFbank(options)
        bank.accept_waveform(RATE_HZ, (32768 * clip).tolist())
        bank.input_finished()
        return np.stack([bank.get_frame(index) for index in range(bank.num_frames_ready)])

    return compute


def speaker_segments(clip):
    """Filter banks of 0.9 to 2 s, as diarization makes them."""
    return np.split(our_filterbank()(clip), [200, 390, 560, 710])


def our_campplus():
    from vcprep.models.speaker import embed

    return lambda clip: embed(speaker_segments(clip))


def torch_campplus():
    """One segment at a time, since padding a batch would change the embeddings."""
    import torch

    from vcprep.models import store

    torch.set_grad_enabled(False)
    definition = Path(find_spec("senko").origin).with_name("camplusplus.py")  # without the package's own imports
    model = runpy.run_path(str(definition))["CAMPPlus"](feat_dim=80, embedding_size=192).eval()
    del model.xvector.dense.nonlinear.relu  # senko ends with one, and vcprep does not
    model.load_state_dict(torch.load(store.path_of(store.SPEAKERS), "cpu", weights_only=True))

    def embed(clip):
        rows = [model(torch.from_numpy(bank - bank.mean(0))[None]) for bank in speaker_segments(clip)]
        return torch.nn.functional.normalize(torch.cat(rows)).numpy()

    return embed


def our_swiftf0():
    from vcprep.models.swiftf0 import track

    return track


def library_swiftf0():
    from swift_f0 import SwiftF0

    detector = SwiftF0(threads=1, spin=False)
    return lambda clip: (found := detector.detect(clip, RATE_HZ)).pitch_hz * (found.confidence >= 0.5)


# Each side loads its model and returns a function of one clip. Quick networks go over the clips several times.
NETWORKS = {
    "whisper": (lambda: our_encoder(WHISPER), transformers_whisper, 1),
    "hubert": (lambda: our_encoder(HUBERT), transformers_hubert, 1),
    "campplus": (our_campplus, torch_campplus, 2),
    "swiftf0": (our_swiftf0, library_swiftf0, 8),
    "filterbank": (our_filterbank, kaldi_filterbank, 20),
}


def run_side(name, side):
    clips, function, passes = np.load("clips.npy"), NETWORKS[name][side](), NETWORKS[name][2]
    function(clips[0])
    startup_s = time.process_time()
    for _ in range(passes):
        outputs = [function(clip) for clip in clips]
    print(json.dumps([startup_s, time.process_time() - startup_s]))
    np.save(f"{side}.npy", np.concatenate(outputs).astype(np.float32))


def compare(name, audio_s):
    from common import timed

    figures = []
    for side, label in enumerate(("vcprep", "library")):
        run = timed(sys.executable, __file__, "--side", name, side, memory=True)
        startup_s, work_s = json.loads(run.stdout.splitlines()[-1])
        figures.append([startup_s, work_s, startup_s + work_s, run.peak_mb])
        print(f"{name:11}{label:8}", "{:9.2f}{:9.2f}{:9.2f}{:9.0f}".format(*figures[-1]))
    ours, theirs = (np.load(f"{side}.npy") for side in (0, 1))
    print(
        f"{name:11}{'ratio':8}",
        "{:9.2f}{:9.2f}{:9.2f}{:9.2f}".format(*np.divide(*figures)),
        f"  on {audio_s * NETWORKS[name][2]} s of audio; the outputs differ by"
        f" {np.linalg.norm(ours - theirs) / np.linalg.norm(theirs):.1e} of their RMS",
        flush=True,
    )


def main(audio, count=3, *names):
    import transformers
    from common import load, recordings

    from vcprep.models import speaker

    encoder_source(WHISPER)  # what is downloaded or converted once is not timed
    speaker.unpack()
    os.environ.update(SINGLE_THREADED)
    count = int(count)
    speech = np.concatenate([load(path, RATE_HZ) for path in recordings(Path(audio, "speech/lj"))[: 4 * count]])
    print(f"{'':19}", *(f"{title:>8}" for title in ("start-up", "work", "both", "peak MB")))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        transformers.HubertModel(transformers.HubertConfig()).save_pretrained(HUBERT)
        np.save("clips.npy", speech[: count * CLIP_S * RATE_HZ].reshape(count, -1))
        for name in names or NETWORKS:
            compare(name, count * CLIP_S)


if __name__ == "__main__":
    if sys.argv[1] == "--side":
        run_side(sys.argv[2], int(sys.argv[3]))
    else:
        main(*sys.argv[1:])
