"""Lines of plain text for viser's panel, which would take Markdown or HTML in a file's name for its own."""

import html


def paragraphs(*lines: str) -> str:
    return "".join(
        f'<p style="margin:.3em .8em;font-size:.85em;overflow-wrap:anywhere">{html.escape(line)}</p>' for line in lines
    )
