"""What runs on a host: standard library only, Python 3.8 and later, sent over the connection."""
