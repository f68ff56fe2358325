"""Starting and confining the Python kernel."""
