"""The daemons. They share message types and never import one another."""
