"""The short form, shape and citations of a reply: pure functions of text."""
