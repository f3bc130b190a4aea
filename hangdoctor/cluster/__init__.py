"""Jobs that span several machines."""
