"""The page: for every kind of model, on awkward logs, and in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pytest

import tinysid
from tinysid.data.plants import bilinear
from tinysid.data.writing import write_csv
from tinysid.report.report import validate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::tinysid.TinysidWarning")

# Runs in a page of the test's own, which holds the report in a frame.
PROBE = """
const page = frames[0].document, boxes = element => element.getBoundingClientRect();
const figures = [...page.querySelectorAll("figure svg")];
const spills = svg => [...svg.querySelectorAll("text")].filter(text => {
  const inner = boxes(text), outer = boxes(svg);
  return Math.max(outer.left - inner.left, inner.right - outer.right, outer.top - inner.top) > 2;
}).map(text => text.textContent);
document.body.textContent = JSON.stringify({
  figures: figures.map(svg => boxes(svg).height),
  spilled: figures.flatMap(spills),
  scrolls: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  verdictTop: boxes(page.querySelector(".box")).top,
  fetched: frames[0].performance.getEntriesByType("resource").length,
  injected: page.querySelectorAll("script, b, i").length,
  lost: [...page.querySelectorAll("nav a")].filter(link => !page.querySelector(link.getAttribute("href"))).length,
  text: page.body.textContent,
});
"""


def words(page):
    return html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL))


def sound(report):
    page = report.html()
    assert page.count("<svg") == len(report.plots)
    assert not re.search(r"\b(nan|None)\b", words(page)) and not re.search(r"https?:|<script", page)
    return words(page)


@pytest.mark.parametrize("case", ["spring", "six_outputs"])
def test_in_a_browser(case, request, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser and os.environ.get("CI") != "true":
        pytest.skip("needs Chromium")
    assert browser, "Install Chromium: apt-get install chromium"
    model, *_, record = request.getfixturevalue(case)
    report = validate(model, record)
    report.save(tmp_path / "report.html")
    frame = f'<iframe src="report.html" width="1100" height="800" onload="{html.escape(PROBE)}"></iframe>'
    (probe := tmp_path / "probe.html").write_text(f'<meta charset="utf-8">{frame}')
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--allow-file-access-from-files"]
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", probe.as_uri()]
    dump = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dump, re.DOTALL)[1]))
    assert len(seen["figures"]) == len(report.plots) >= 9 and min(seen["figures"]) > 150
    assert [seen[key] for key in ("spilled", "scrolls", "fetched", "injected", "lost")] == [[], False, 0, 0, 0]
    assert seen["verdictTop"] < 200 and report.verdict.headline in seen["text"]
    assert all(name in seen["text"] for name in model.input_names + model.output_names)


def test_the_command_writes_the_page_with_the_readers_notes(spring, cli, tmp_path):
    model, train, _ = spring
    model.save(saved := tmp_path / "model.json")
    time = 0.25 * np.arange(len(train)) + 1000 * (np.arange(len(train)) >= 500)
    write_csv(log := tmp_path / "log.csv", {"time": time, "drive": train.u[:, 0], "position": train.y[:, 0]})
    done = cli("report", saved, log, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert done.status == 0 and done.out.startswith("Not a validation") and "gap" in done.err
    assert "log.csv, part 2" in page and "Notes on the log" in page and str(tmp_path) not in page
    refused = cli("report", saved, log, "-o", log)
    assert refused.status == 2 and "would be lost" in refused.err


def test_a_long_log_makes_a_small_page_whose_coefficients_are_the_plants(quick_fit):
    def noisy(rows, seed):
        record = bilinear(rows, seed)
        return tinysid.Record(10 * record.u, record.y + 1e-3 * np.random.default_rng(0).normal(size=(rows, 1)))

    page = validate(quick_fit(noisy(500, 0), family="fln", lags=["2"], degree=2), noisy(100_000, 1)).html()
    assert len(page.encode()) < 500_000
    terms = re.findall(r"<td>y</td><td>([^<]*)</td><td>([^<]*)</td><td>([^<]*)</td>", page.partition("read-out")[2])
    found = {term: (float(value), float(error)) for term, value, error in terms}
    for term, true in {"y[k-1]": 0.2, "u[k-2]": 0.09, "u[k-1]*y[k-1]": 0.01}.items():
        assert abs(found[term][0] - true) < 4 * found[term][1] < 0.01 * true


def test_missing_values_and_records_of_any_length(spring):
    model, _, test = spring
    u, y = test.u.copy(), test.y.copy()
    u[200:204], y[::3], y[400:480] = np.nan, np.nan, np.nan
    holed = test.with_values(u, y)
    assert "record 4" in sound(validate(model, [holed[:500], holed[500:510], holed[510:511], holed[511:]]))


@pytest.mark.parametrize("rows", [1, 6])
def test_a_log_of_a_few_rows(spring, rows):
    assert f"{spring[0].score(spring[2][:rows]).rows} rows" in sound(validate(spring[0], spring[2][:rows]))


def test_a_flat_log_gives_no_verdict(spring):
    flat = spring[2].with_values(np.full((100, 1), 0.1), np.full((100, 1), 0.1))
    assert "cannot judge the model" in sound(validate(spring[0], flat))


def test_a_series_with_no_input_is_judged_by_its_forecasts(quick_fit):
    y = np.sin(np.arange(600) / 3) + 0.02 * np.random.default_rng(0).normal(size=600)
    report = validate(quick_fit(tinysid.Record(None, y[:300]), family="fln", degree=1), tinysid.Record(None, y[300:]))
    assert "forecasts better" in sound(report) and "poles" in report.plots and "bode" not in report.plots


def test_a_table_and_a_classifier(quick_fit):
    u = np.random.default_rng(0).normal(size=(400, 30))
    y = u[:, :2] ** 2 + u[:, 2:4]
    table = validate(
        quick_fit(tinysid.Record(u[:300], y[:300]), static=True, degree=2), tinysid.Record(u[300:], y[300:])
    )
    assert "beats a linear model" in sound(table) and table.plots[:3] == ("fit", "inputs", "wiring")

    labels = np.array(["<low>", "mid", "high"], dtype=object)[np.digitize(u[:, 0], [-0.5, 0.5])]
    labels[-3:] = "new"
    model = quick_fit(tinysid.Record(u[:300, :2], labels[:300]), family="linear")
    report = validate(model, tinysid.Record(u[300:, :2], labels[300:]))
    assert report.verdict.error == pytest.approx(np.mean(model.classify(u[300:, :2]) != labels[300:]))
    assert "labels not in the training data" in sound(report)


def test_plots_and_the_notebook_view_leave_matplotlib_as_it_was(six_outputs, tmp_path):
    model, record = six_outputs
    before, had_pyplot = matplotlib.rcParams["text.parse_math"], "matplotlib.pyplot" in sys.modules
    figure = validate(model, record).plot("poles")
    figure.savefig(tmp_path / "poles.png")
    assert (tmp_path / "poles.png").read_bytes().startswith(b"\x89PNG") and figure._repr_html_().startswith("<svg")
    view = model._repr_html_()
    assert "<svg" in view and "<script" not in view and model.equations()[-1] in words(view)
    assert matplotlib.rcParams["text.parse_math"] == before and had_pyplot == ("matplotlib.pyplot" in sys.modules)
