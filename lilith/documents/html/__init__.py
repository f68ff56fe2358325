"""HTML as Markdown: whole (`markdown`), or as a web page without its boilerplate (`page`)."""
