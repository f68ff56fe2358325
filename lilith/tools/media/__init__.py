"""Tools for sound, video and pictures."""
