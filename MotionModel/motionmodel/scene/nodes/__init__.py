"""Images, fields and stored results as MRML nodes, and those nodes' lifetimes."""
