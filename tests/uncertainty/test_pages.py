"""The commands and their pages, as text and in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from shell import Shell

import tabrl

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = "maintenance_counts.csv --discount 0.95 --start good"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
ODD_LABELS = {"worn": "<script>alert(1)</script>", "service": "<img src=x>$a_$&amp;修理"}
# It opens the page at a phone's and a desktop's width, and reports what each shows.
FRAMES = """<body><iframe src="page.html" width="375"></iframe>
<iframe src="page.html" width="1280"></iframe><pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    pictures: [...page.images].map(image => image.naturalWidth > 0),
    scripts: page.scripts.length,
    text: page.body.innerText,
  })))
</script>"""


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    return Shell(EXAMPLES, tmp_path, monkeypatch, capsys)


def page_of(shell, command):
    shell.text(f"{command} --out page.html")
    return html.unescape(Path("page.html").read_text("utf-8"))


def test_the_commands_give_the_answers_of_the_library(shell):
    found = shell.json(f"sensitivity {MODEL} current_rule.csv --over 24 --seed 3")
    mdp = tabrl.MDP.from_table("maintenance_counts.csv", discount=0.95, start="good")
    doubts = tabrl.sensitivity(mdp, baseline="current_rule.csv", seed=3)
    assert found["interval"] == list(doubts.interval)
    assert found["numbers"][0]["margin"] == doubts.to_frame()["margin"][0]
    assert found["variation"]["percentiles"]["95"] == 1750

    shell.text(f"solve {MODEL} --out best.csv")
    spread = shell.json("variation maintenance.csv best.csv --horizon 24 --start good")
    assert spread["std"] == pytest.approx(420.74, abs=0.005)
    assert "use variation" in shell.error(f"sensitivity {MODEL} --horizon 24")


def test_a_model_page_has_the_advice_and_its_worth_before_the_inputs(shell):
    page = page_of(shell, f"evaluate {MODEL} current_rule.csv")
    order = ["this policy costs", "possible saving", "How sure", "The model used", "current_rule"]
    places = [page.index(words) for words in order]
    assert places == sorted(places)
    assert "over 3 steps" in page_of(shell, f"solve {MODEL} --horizon 3")


def test_a_log_page_leads_with_the_verdict(shell):
    log = Path(__file__).parents[1] / "offline/tables/clicks_tied_time.csv"
    shutil.copy(log, "log.csv")
    for command in "estimate log.csv uniform", "improve log.csv":
        command += " --discount 1 --one-step"
        lead = re.search('class="lead">(.*?)<', page_of(shell, command))[1]
        found = shell.json(command)
        assert f"{found['value']:.4g}" in lead
        assert found["verdict"] in lead


@pytest.mark.skipif(BROWSER is None, reason="there is no Chromium or Chrome on PATH")
def test_in_a_browser_the_page_fits_and_labels_stay_text(shell, tmp_path):
    table = Path("maintenance_counts.csv").read_text("utf-8")
    for plain, odd in ODD_LABELS.items():
        table = table.replace(plain, odd)
    Path("maintenance_counts.csv").write_text(table, "utf-8")
    page_of(shell, f"sensitivity {MODEL} --over 12")
    frames = tmp_path / "frames.html"
    frames.write_text(FRAMES)

    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", frames.as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # without which it refuses to run as root
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=90, check=True)

    phone, desktop = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom.stdout)[1]))
    for view in phone, desktop:
        assert view["overflow"] == 0
        assert view["pictures"] == [True] * 3
        assert view["scripts"] == 0
        assert all(label in view["text"] for label in ODD_LABELS.values())
