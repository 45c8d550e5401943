"""The page, once the recordings have been deleted."""

import shutil

from serving import has_ended, serve
from signals import contents, manifest, save, talk


def test_its_buttons_keep_the_clips_and_an_upload_of_the_same_name_replaces_none(tmp_path):
    takes = [save(tmp_path / f"{seed}.wav", talk(6, seed=seed)[0]).read_bytes() for seed in range(2)]
    with serve(tmp_path / "home") as server:
        project = f"/api/projects/{server.ask('/api/projects', {'name': 'My'})['id']}"
        out, raw = tmp_path / "home/My", tmp_path / "home/My recordings"

        def slice_(upload=None):
            assert not upload or server.request("PUT", f"{project}/recordings", upload, name="take.wav")[0] == 200
            server.ask(f"{project}/jobs", {"action": "slice"})
            assert server.job_when(has_ended, project)["state"] == "done"
            shutil.rmtree(raw, ignore_errors=True)
            return contents(out, "clips/**/*")

        first = slice_(takes[0])
        assert server.ask(f"{project}/status")["steps"][0]["state"] == "done"
        both = slice_(takes[1])
        assert first.items() < both.items()
        assert slice_() == both
        assert [row["kept"] for row in manifest(out)] == [True, True]
