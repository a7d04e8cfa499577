"""A document as a self-contained HTML page, or as the output of a notebook cell."""
