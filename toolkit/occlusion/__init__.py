"""The depth of wood that leaves hide, from colour and depth."""
