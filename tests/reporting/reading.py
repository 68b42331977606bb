"""Reading a written report without a browser."""

import html
import re
from xml.etree import ElementTree

from farm.reporting import write_report


def words(folder, section=None, **options):
    """The text of the report, or of one section, with its white space folded."""
    page = write_report(folder, **options).read_text(encoding="utf-8")
    if section:
        page = re.search(f'<section id="{section}">(.*?)</section>', page, re.S)[1]
    page = re.sub(r"<(script|style)\b.*?</\1>|</?b>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def labels(figure):
    """The pieces of text that a figure shows."""
    return [each.text for each in ElementTree.fromstring(figure.svg()).iterfind(".//{*}text")]
