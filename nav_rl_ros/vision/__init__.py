"""Visual localization (`places`) and image match verification (`same_place`)."""
