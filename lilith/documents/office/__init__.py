"""Word, PowerPoint and OpenDocument text and slides."""
