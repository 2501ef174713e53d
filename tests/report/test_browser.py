import json
import re
import shutil
import subprocess

import pytest

from decursus.report.pathways import pathway_report
from decursus.report.phenotypes import phenotype_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")

# Runs in place of the page's policy, which would block it.
PROBE = """<script>
const failures = [];
addEventListener("error", event => failures.push(event.target.tagName || event.message), true);
addEventListener("load", () => document.title = JSON.stringify({
  failures, images: [...document.images].filter(image => image.naturalWidth).length,
  overflows: document.documentElement.scrollWidth > innerWidth}));
</script>"""


def load(page, folder):
    """Return the loaded document and its console messages. No host name resolves."""
    path = folder / "report.html"
    path.write_text(page, encoding="utf-8")
    flags = (
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"),
        *(
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--no-proxy-server",
        ),
        *("--enable-logging=stderr", f"--user-data-dir={folder / 'user'}"),
    )
    command = [CHROMIUM, *flags, "--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return done.stdout, re.findall(r":CONSOLE.*", done.stderr)


def probed(page, folder):
    document, messages = load(
        re.sub(r'<meta http-equiv="Content-Security[^>]*>', PROBE, page), folder
    )
    return json.loads(re.search("<title>(.*)</title>", document)[1]) | {"messages": messages}


@pytest.mark.parametrize("job", ["pathways", "phenotypes"])
def test_a_report_loads_with_no_error_and_no_request(
    job, clustered, comparisons, phenotyped, tmp_path
):
    if job == "pathways":
        page = pathway_report(*clustered, **comparisons, timelines=True)
    else:
        page = phenotype_report(*phenotyped)
    # The policy forbids every request, and the browser logs each one that it stops.
    document, messages = load(page, tmp_path)
    assert "<h2>Methods</h2>" in document
    assert messages == []
    expected = {"failures": [], "images": page.count("<img"), "overflows": False, "messages": []}
    assert probed(page, tmp_path) == expected


def test_a_request_or_a_broken_image_would_be_noticed(phenotyped, tmp_path):
    page = phenotype_report(*phenotyped).replace("<body>", '<body><img src="missing.png">')
    assert "Content Security Policy" in load(page, tmp_path)[1][0]
    assert probed(page, tmp_path)["failures"] == ["IMG"]
