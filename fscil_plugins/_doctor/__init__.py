"""`fscil doctor`, which tries the product on this machine with no network and no data."""
