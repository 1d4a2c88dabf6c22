"""The data that a report's page embeds."""

import json
import re
from pathlib import Path


def data_on(page):
    text = Path(page).read_text()
    (data,) = re.findall(r'<script type="application/json" id="run">(.*?)</script>', text, re.S)
    return json.loads(data)


def source_on(page):
    return data_on(page)["source"]
