"""Ansible's inventory files, read into typed settings that know their file and line."""
