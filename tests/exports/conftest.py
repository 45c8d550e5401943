import pytest
from machines import T4, machine

import vcprep
from vcprep.runtime import files


@pytest.fixture
def export(dataset, tiny_hubert, tmp_path):
    files.write_json(record := tmp_path / "t4.json", machine(T4).as_json())
    options = {"encoder": tiny_hubert, "allow_encoder_mismatch": True, "machine": record}
    return lambda to, of=dataset, **more: vcprep.export(of, tmp_path / "dest", to=to, **options | more)
