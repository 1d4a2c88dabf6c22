"""Times a diagnosis's page in Chromium: until its answer, until its views, and a frame of panning.

Usage: python benchmarks/page_speed.py report.html...

It needs playwright, and `chromium` on the PATH.
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

ANSWER_MS = "performance.getEntriesByName('first-contentful-paint')[0].startTime"
# Pans to and fro in each of 120 frames, and gives the times between them.
FRAMES_MS = """async () => {
  const canvas = document.querySelector("[data-span]"), times = [];
  for (let frame = 0, last = 0; frame <= 120; frame++) {
    canvas.dispatchEvent(new WheelEvent("wheel", {deltaX: frame % 20 < 10 ? 5 : -5}));
    const now = await new Promise(requestAnimationFrame);
    if (last) times.push(now - last);
    last = now;
  }
  return times.sort((a, b) => a - b);
}"""


def panning_text(page: Page, part: str) -> str:
    page.locator("#timeline .controls button", has_text=part).first.click()
    times_ms = page.evaluate(FRAMES_MS)
    return f"{times_ms[len(times_ms) // 2]:.0f} ms, {times_ms[-2]:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, nargs="+")
    print("| Page | Size | Answer | Views | A step's frame: median, 99% | The steady part's |")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for file in parser.parse_args().pages:
            page = browser.new_page(viewport={"width": 1366, "height": 800})
            page.goto(file.resolve().as_uri(), wait_until="commit")
            page.wait_for_selector("[data-span]", state="attached")
            times_ms = [page.evaluate(x) for x in (ANSWER_MS, "performance.now()")]
            cells = [f"{file.stat().st_size / 1e6:.2f} MB", *(f"{x:.0f} ms" for x in times_ms)]
            cells += [panning_text(page, x) for x in ("Typical step", "Steady part")]
            print("|", " | ".join([str(file), *cells]), "|")
            page.close()


if __name__ == "__main__":
    main()
