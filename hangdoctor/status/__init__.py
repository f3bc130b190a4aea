"""How a supervisor tells `hangdoctor status` what its job is doing."""
