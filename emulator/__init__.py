"""The pool: clock, network, hosts, ads, config, daemons, commands and journal. Internal."""
