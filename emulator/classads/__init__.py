"""What does this expression give? Ads, their evaluation, and when a value will next change."""
