"""What all the daemons share."""
