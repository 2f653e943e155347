"""Grafana's own libraries, from npm, running in Chromium.

After a change to package.json, run `npm install --package-lock-only` in this folder.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.alerting import ROOT, program, run

HERE = Path(__file__).parent
_SOURCES = [HERE / name for name in (".npmrc", "package.json", "package-lock.json", "libraries.js")]


def bundle():
    """The libraries as one script. Only that is kept in .cache, since the packages take 400 MB."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in _SOURCES)).hexdigest()
    script = ROOT / ".cache" / f"grafana-{digest[:12]}.js"
    if not script.exists():
        script.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            for file in _SOURCES:
                shutil.copy(file, folder)
            run(program("npm"), "ci", "--no-audit", "--no-fund", cwd=folder)
            run(program("npm"), "run", "bundle", cwd=folder)
            draft = shutil.copy(Path(folder, "bundle.js"), script.with_suffix(f".{os.getpid()}.partial"))
        draft.replace(script)
    return script


@contextlib.contextmanager
def grafana():
    """Yields `show` of panels.js. The page is given its text, and makes no request."""
    scripts = bundle(), HERE / "panels.js"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page()
        # The libraries use local storage, which a blank page lacks.
        page.route("**", lambda route: route.fulfill(content_type="text/html; charset=utf-8", body=""))
        page.goto("http://127.0.0.1/")
        for script in scripts:
            page.add_script_tag(path=script)
        yield lambda *arguments: page.evaluate("given => show(...given)", list(arguments))
