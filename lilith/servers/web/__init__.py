"""The web app: chats in a browser, drawn from journals, with each visitor's data kept apart."""
