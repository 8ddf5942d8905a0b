from clientsupport import make, skip_time  # noqa: F401
