"""What `pytest --hangdoctor` loads."""
