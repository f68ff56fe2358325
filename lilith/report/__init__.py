"""Ways to present a run's journal: plain text, an HTML report, a briefing and trace spans."""
