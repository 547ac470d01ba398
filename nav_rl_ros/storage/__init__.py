"""File formats: atomic writes, images, scene sets, models, maps and saved targets."""
