"""Reads a report's page and its charts."""

import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree


class ReportPage(HTMLParser):
    """A run's report, parsed into each section's table rows and images, by heading."""

    def __init__(self, run):
        super().__init__()
        self.text = Path(run, "report.html").read_text(encoding="utf-8")
        self.tags = set()
        self.rows = {}
        self.images = {}
        self.heading = ""
        self.inside = None
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.inside = tag if tag in ("h2", "td", "th") else self.inside
        if tag == "tr":
            self.rows.setdefault(self.heading, []).append([])
        elif tag in ("td", "th"):
            self.rows[self.heading][-1].append("")
        elif tag == "img":
            content = re.fullmatch("data:image/.*;base64,(.*)", dict(attributes)["src"])[1]
            self.images.setdefault(self.heading, []).append(b64decode(content))

    def handle_endtag(self, tag):
        self.inside = None if tag == self.inside else self.inside

    def handle_data(self, text):
        if self.inside == "h2":
            self.heading = text
        elif self.inside:
            self.rows[self.heading][-1][-1] += text


def words_in(svg):
    return {text.strip() for text in ElementTree.fromstring(svg).itertext()}
