"""The web app: a Gradio page, behind a gate that keeps visitors apart."""
