"""What a team declares about its libraries, in the settings file or in an installed package."""
