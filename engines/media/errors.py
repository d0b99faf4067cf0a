class BadMedia(Exception):
    """Media that cannot be fetched or read. The caller knows which field it came from."""
