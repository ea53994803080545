"""Writes a transcript as a Word document, whose looks all come from styles."""

import io
import re
from datetime import UTC, datetime

from docx import Document
from docx.document import Document as WordDocument
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor

from earful.formats.cues import one_line
from earful.formats.paragraphs import paragraphs, player_time
from earful.transcript import Transcript, text_of

_LONGEST_PROPERTY = 255
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def docx(transcript: Transcript, title: str, date: str) -> bytes:
    document, now = Document(), datetime.now(UTC)
    _add_styles(document, "en" if transcript.translated else transcript.language)
    about = document.core_properties
    about.title, about.author, about.comments = _text(title)[:_LONGEST_PROPERTY], "", ""
    about.created = about.modified = now
    document.add_paragraph(_text(title), "Title")
    day = _text(date) or now.astimezone().date().isoformat()
    document.add_paragraph(f"{day} · Length {player_time(transcript.duration)}", "Subtitle")
    # Appending a paragraph searches the whole document, and naming a style searches all styles.
    end = document.add_paragraph()
    for paragraph in paragraphs(transcript.segments):
        first = paragraph[0]
        label = end.insert_paragraph_before(first.speaker and f"{_text(first.speaker)}  ")
        label._p.style = "Speaker"
        label.add_run(player_time(first.start))._r.style = "Timestamp"
        end.insert_paragraph_before(_text(text_of(paragraph)))._p.style = "BodyText"
    document.element.body.remove(end._p)
    document.save(file := io.BytesIO())
    return file.getvalue()


def _add_styles(document: WordDocument, language: str | None) -> None:
    styles = document.styles
    styles["Normal"].font.name = "Calibri"
    speaker = styles.add_style("Speaker", WD_STYLE_TYPE.PARAGRAPH)
    speaker.base_style, speaker.next_paragraph_style = styles["Normal"], styles["Body Text"]
    speaker.font.bold = speaker.quick_style = speaker.paragraph_format.keep_with_next = True
    speaker.paragraph_format.space_before, speaker.paragraph_format.space_after = Pt(8), Pt(0)
    time = styles.add_style("Timestamp", WD_STYLE_TYPE.CHARACTER).font
    time.bold, time.size, time.color.rgb = False, Pt(9), RGBColor(0x66, 0x66, 0x66)
    if language:  # for the spelling checker
        styles.element.xpath("w:docDefaults//w:lang")[0].set(qn("w:val"), _text(language))


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", one_line(text).strip())
