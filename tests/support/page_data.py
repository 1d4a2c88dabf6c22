"""The data that a report's page embeds."""

import json
import re
from pathlib import Path


def source_on(page):
    text = Path(page).read_text()
    (data,) = re.findall(r'<script type="application/json" id="run">(.*?)</script>', text, re.S)
    return json.loads(data)["source"]
