"""A project whose status is slow to come, in real Chromium."""

from serving import go_to, serve, wait_for
from signals import save, talk

import vcprep


def test_the_page_works_before_the_status_has_come_and_shows_it_then(tab, tmp_path):
    save(tmp_path / "raw/old.wav", talk(5)[0])
    vcprep.slice(tmp_path / "raw", dataset := tmp_path / "out")
    save(tmp_path / "raw/new.wav", talk(3, seed=1)[0])
    held = []
    tab.route("**/status?*", lambda route: held.append(route))
    with serve(dataset) as server:
        tab.goto(server.address)
        tab.wait_for_selector("text=Looking at the recordings and clips")
        go_to(tab, "Clips")
        tab.wait_for_selector("#clips")
        assert not tab.locator(".notice").count()
        held[0].continue_()
        tab.unroute("**/status?*")
        tab.wait_for_selector("text=The clips are not up to date")
        go_to(tab, "Overview")
        wait_for(lambda: "Out of date" in tab.inner_text("#screen"))
        assert len(held) == 1
