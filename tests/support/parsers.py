"""The parsers that vcprep wrote itself, each as a function of bytes. Only a `VcprepError` may come out of one."""

import io
from contextlib import suppress
from pathlib import Path

from vcprep.audio import headers, links
from vcprep.audio.container import FileRange
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.sources import kinds, table

NOWHERE = Path("no such folder/nor this/list.csv")
PROGRAMME_MAP = b"GP\0\x10\0\2\xb0\x12\0\1\xc1\0\0\xe1\0\xf0\0%c\xe1\0\xf0\0"


def read_headers(data):
    file = FileRange(io.BytesIO(data), 0, len(data))
    kinds.kind_by("a", data[: kinds.HEAD_BYTES])
    headers.wav_data_size(file, len(data))
    headers.ogg_is_cut_short(file, len(data))
    headers.mp3_declares_length(file, len(data) // 2, len(data))
    with suppress(VcprepError):
        starts = links.link_starts(io.BytesIO(data), len(data))
        assert starts == sorted(set(starts))
        assert starts[-1] < max(1, len(data))


def read_table(data):
    with suppress(VcprepError):
        sources = table.sources_in(Context(on_event=lambda event: None), NOWHERE, data.decode("utf-8", "replace"))
        assert len({source.key for source in sources}) == len(sources)
        for source in sources:
            files.json_line(source.columns)
            assert 0 <= source.start_s < (source.end_s or float("inf"))


SEEDS = {
    read_headers: [
        2 * b"RIFF\x30\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0@\x1f\0\0\x80>\0\0\2\0\x10\0data\x0c\0\0\0twelve bytes",
        b"RF64\xff\xff\xff\xffWAVEds64\x1c\0\0\0" + bytes(28) + b"data\xff\xff\xff\xff" + bytes(200),
        2 * (b"OggS\0\2" + bytes(20) + b"\1\2abOggS\0\4" + bytes(21)),
        2 * b"ID3\3\0\0\0\0\0\1xfLaC\0\0\0\x22 Info\0\0\0\x0f12345678",
        2 * b"\x1aE\xdf\xa3\x87B\x82\x84webm\x18S\x80g\x82ab",
        2 * b"\0\0\0\x10ftypisom\0\0\0\0\0\0\0\1mdat\0\0\0\0\0\0\0\x10",
        b"".join((PROGRAMME_MAP % kind).ljust(188, b"\xff") for kind in (3, 15)),
    ],
    read_table: [
        b'title\npath;speaker;start_ms;end;channel;length\na.wav;ann;1,500;1:02,5;1;3\n"b;.wav";;;;left;\n',
        b"a.wav|ann|en|Hello, there\nb.wav|bob|en|Bye\n",
        b"a.wav|One|one\n",
        b'path\ttime\ttext\na.wav\t1-2\t"open\n',
        b'{"audio": {"path": "a"}, "offset": 1e1, "duration": 2}\n// more\n{"wav": "b", "segments": [[1, 2]]}',
        b'```\n{"data": [{"path": "/a/b", "timestamp": [1, NaN], "speaker": 7.0, "channel": [0]}, "c"]}\n```',
    ],
}
