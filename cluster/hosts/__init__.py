"""Connections to hosts. Nothing else imports fabric or paramiko."""
