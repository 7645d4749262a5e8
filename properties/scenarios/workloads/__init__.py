"""Where a `Workload` comes from: a site's history files, and descriptions of made-up users."""
