"""What each thread waits for."""
