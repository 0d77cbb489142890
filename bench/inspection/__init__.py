"""What bench/inspect is made of. It needs only the standard library."""
