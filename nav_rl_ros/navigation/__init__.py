"""The navigation loop and the agents that it runs."""
