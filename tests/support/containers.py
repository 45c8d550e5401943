"""Files with gaps, several tracks or a picture, as recorders write them."""

import io
from fractions import Fraction

import av
import numpy as np

LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


def muxed(container, codec, rate, *tracks, clock=lambda seconds: seconds, picture=False, options=None):
    """The file's bytes. Each track is (frames,) or (frames, channels). `clock` gives each packet its time."""
    with av.open(file := io.BytesIO(), "w", container, options=options) as out:
        tracks = [np.asarray(track, np.float32).reshape(len(track), -1) for track in tracks]
        streams = [out.add_stream(codec, rate=rate, layout=LAYOUTS[track.shape[1]]) for track in tracks]
        packets = _picture(out, len(tracks[0]) / rate) if picture else []
        for stream, track in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(track.reshape(1, -1), format="flt", layout=stream.layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in (*stream.encode(frame), *stream.encode(None)):
                if packet.pts is not None:
                    packet.pts = packet.dts = round(clock(float(packet.pts * packet.time_base)) / packet.time_base)
                packets.append(packet)
        out.mux(sorted(packets, key=lambda each: np.inf if each.dts is None else each.dts * each.time_base))
    return file.getvalue()


def _picture(out, seconds):
    stream = out.add_stream("mpeg4", rate=5, width=32, height=32)
    frames = [av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8)) for _ in range(round(5 * seconds))]
    return [packet for frame in (*frames, None) for packet in stream.encode(frame)]
