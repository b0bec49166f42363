"""Finds wrong and leaking answers. The agent makes the requests, and the judging here is pure."""
