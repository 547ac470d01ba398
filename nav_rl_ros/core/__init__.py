"""Types, settings and protocols shared by all other packages."""
