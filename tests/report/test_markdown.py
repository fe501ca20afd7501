import html

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalplan.report import markdown
from evalplan.report.markdown import Table

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@settings(max_examples=60)
@given(st.text("ab1 \n\\`*_[]()<>|~&;$#!-+=.:/@", min_size=1).filter(str.strip))
@example("1. a")
@example("<img src=x>")
def test_any_text_renders_as_itself(raw):
    shown = html.escape(" ".join(raw.split()), quote=False)
    assert PARSER.render(markdown.text(raw)).replace("\u2060", "") == f"<p>{shown}</p>\n"
    cell = PARSER.render(markdown.table(Table(["h"], [[raw]], labels=1)))
    assert f"<td>{shown}</td>" in cell.replace("\u2060", "")


@pytest.mark.parametrize("live", ["@all", "#12", ":smile:", "https://a.test", "www.a.test", "$x$"])
def test_nothing_is_left_for_github_to_link(live):
    assert live not in markdown.text(f"see {live} now")


def test_a_fenced_block_cannot_be_closed_from_inside():
    (block,) = PARSER.parse(markdown.verbatim("a\n````\n<b>\x1b"))
    assert block.content == "a\n````\n<b>\\x1b\n"
