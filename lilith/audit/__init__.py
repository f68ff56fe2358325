"""The audit: checking an answer's quotes, figures and links against what the run read."""
