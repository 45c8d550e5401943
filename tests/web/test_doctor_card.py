"""The start page's card about this machine, in real Chromium."""

import json
from dataclasses import asdict

import pytest
from machines import CPU_BUILD, card, machine
from serving import has_ended, serve, wait_for

from vcprep.diagnosis.machine_rules import examine_machine
from vcprep.diagnosis.repair import plan_repair
from vcprep.pipeline.doctor.fixes import torch_change


@pytest.mark.heavy
def test_a_fix_is_shown_before_it_runs_and_colab_is_offered_without_a_gpu(tab, tmp_path):
    wrong = machine(card("RTX 3060", "8.6"), torch=CPU_BUILD)
    with serve(tmp_path) as server:
        real = wait_for(lambda: has_ended(job := server.ask("/api/doctor")) and job)
        if (found := real["results"][0]["value"])["fixable"] or found["device"] != "cpu":
            pytest.skip("needs a machine with no GPU, where the fix changes nothing")
        found["findings"] = [asdict(finding) for finding in examine_machine(wrong)]
        found["fixable"] = [torch_change(None, wrong, plan_repair(wrong)).description]
        tab.route("**/api/doctor?*", lambda route: route.fulfill(body=json.dumps(real)), times=1)
        tab.goto(server.address)
        tab.click("text=Fix it")
        assert "pip" not in tab.inner_text("#machine") and "Install the cu" in tab.inner_text("dialog")
        assert server.ask("/api/doctor")["number"] == real["number"]
        tab.click("text=Go ahead")
        tab.click("text=borrowed from Google", timeout=120_000)
        assert server.ask("/api/doctor")["commands"] == ["vcprep doctor --fix --yes"]
        assert tab.is_visible("a[href^='https://colab']")
