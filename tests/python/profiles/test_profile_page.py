"""The page in headless Chromium. It is skipped where there is none."""

import html
import json
import re
import shutil
import subprocess

import pytest
from profile_support import AWKWARD_NAMES, profile_chain, summary

from command_support import ipusim

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not BROWSER, reason="there is no Chromium")

WATCH = "<script>errors = []; addEventListener('error', (event) => errors.push(event.message))</script>"
# It uses every control, and leaves what it saw in the document.
DRIVE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const column = (n) => all(`#cost-table tbody td:nth-child(${n})`).map((cell) => cell.textContent);
const point = (canvas, type, across) => {
  const box = canvas.getBoundingClientRect();
  const at = { clientX: box.left + across * box.width, clientY: box.top + 15, pointerId: 1 };
  canvas.dispatchEvent(new PointerEvent(type, at));
  return byId("tip").hidden ? "" : byId("tip").textContent;
};
const seen = { names: column(1), cycles: column(5), total: all("tfoot td")[4].textContent };
seen.peak = all("#peak tr").length;
seen.legend = byId("timeline-legend").textContent;
all("th button")[4].click();
seen.ascending = column(5);
byId("memory-capacity").click();
seen.colours = all("canvas").map((canvas) => {
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  return new Uint32Array(pixels.buffer).filter((p) => p === 0xffb36f2f || p === 0xff32a2f0).length;
});
seen.tips = all("canvas").map((canvas) => point(canvas, "pointermove", 0.5));
const timeline = byId("timeline-chart");
const sweep = () => Array.from({ length: 200 }, (_, i) => point(timeline, "pointermove", i / 200)).join();
const whole_run = sweep();
point(timeline, "pointerdown", 0.2);
point(timeline, "pointerup", 0.3);
seen.zooms = sweep() !== whole_run;
byId("timeline-reset").click();
seen.resets = sweep() === whole_run;
byId("filter").value = "СЛОЙ";
byId("filter").oninput();
seen.filtered = column(1);
for (const select of all("select"))
  for (const option of select.options) {
    option.selected = true;
    select.dispatchEvent(new Event("change"));
  }
all("th button, input").forEach((control) => control.click());
Object.assign(seen, { errors, broken: window.broken ?? all("img").length });
add(document.body, "output", JSON.stringify(seen));
</script>"""


def browse(folder):
    page = (folder / "report.html").read_text().replace("<h1>", WATCH + "<h1>")
    (folder / "driven.html").write_text(page + DRIVE)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={folder}/browser", *offline]
    command = [BROWSER, *flags, "--window-size=1400,1200", "--dump-dom", (folder / "driven.html").as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<output[^>]*>(.*)</output>", document)[1]))


def test_the_page_draws_sorts_and_keeps_names_as_text(tmp_path):
    out = profile_chain(tmp_path, "out", AWKWARD_NAMES, "--ipus", 2, "--iterations", 10000)
    ipusim(tmp_path, "report", "out")
    seen = browse(out)
    assert not seen["errors"] and not seen["broken"]
    assert set(seen["names"]) >= set(AWKWARD_NAMES)
    assert seen["filtered"] == ["слой 層 🙂"]
    cycles, ascending = ([int(n.replace(",", "") or 0) for n in seen[key]] for key in ("cycles", "ascending"))
    assert ascending == sorted(cycles) == cycles[::-1]
    total = sum(sum(clock.values()) for clock in summary(out)["ipu_cycles"])
    assert sum(cycles) == total and seen["total"] == f"{total:,}"
    assert min(seen["colours"]) > 100 and all(seen["tips"]) and seen["peak"] > 2
    assert all(word in seen["legend"] for word in ("Stage 1", "Host", "bubble", "Not traced"))
    assert seen["zooms"] and seen["resets"]
