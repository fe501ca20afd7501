import re
from xml.etree import ElementTree

from evalplan.report.html import inline_svg, render_page

NAMES = ["$\\frac$", "</svg><script>x</script>", "模型 & co", 'id="a" url(#b)']


def draw(figure):
    axes = figure.subplots()
    axes.plot(range(len(NAMES)), "o")
    axes.set_yticks(range(len(NAMES)), NAMES)


def test_names_in_a_figure_stay_text(recwarn):
    svg = ElementTree.fromstring(inline_svg(draw, '"><b>'))
    assert {text.text for text in svg.iter("text")} >= set(NAMES)
    assert svg.get("aria-label") == '"><b>'
    assert not recwarn


def test_a_figure_is_reproducible_and_points_only_at_its_own_ids():
    first, second = inline_svg(draw, "first"), inline_svg(draw, "second")
    assert first == inline_svg(draw, "first")
    ids = [set(re.findall(r'<[^>]* id="([^"]+)"', svg)) for svg in (first, second)]
    pointers = set(re.findall(r'(?:href="|"url\()#([^")]+)', first))
    assert pointers
    assert pointers <= ids[0] - ids[1]


def test_a_page_prints_markup_and_escapes_as_text():
    page = render_page("base.html", title="<script>\x1b\ud800\u202e")
    assert r"<title>&lt;script&gt;\x1b\ud800\u202e</title>" in page
