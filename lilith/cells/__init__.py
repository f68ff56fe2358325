"""The cells of one row of a table: its columns, their values in a reply, and their audit."""
