"""HTML, Markdown and GIF reports."""
