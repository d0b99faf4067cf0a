MAX_PIXELS = 80_000_000
"""For one picture or frame."""
TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels. Scale it down."
