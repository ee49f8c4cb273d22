"""The self-contained HTML report of `bt evaluate`."""
