MAX_PIXELS = 80_000_000
"""For one image or frame."""
TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels, which is the most that max_media_pixels can be. Scale it down."
