"""The grep tool, which is defined with the other file search."""

from lilith.tools.file_search import grep as grep
