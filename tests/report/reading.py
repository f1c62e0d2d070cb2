"""A report as its reader meets it."""

import html
import re


def report(posterior, folder, **options):
    posterior.report(folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def verdict(page):
    return re.search(r'class="box (\w+)" id="verdict"', page)[1]


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def first_screen(page):
    return text(page.split("<header>")[1].split("</header>")[0])


def numbers_after(words, sentence, count=3):
    """The estimate and the ends of its interval."""
    rest = re.sub(r"\d+% interval", "", sentence.split(words, 1)[1]).replace("−", "-")
    return [float(n.replace(",", "")) for n in re.findall(r"-?\d[\d,]*\.?\d*", rest)[:count]]
