"""The `nav-rl` command line: argument parsing and component assembly."""
