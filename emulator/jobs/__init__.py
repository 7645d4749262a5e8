"""What is a job? Its ad, its policy, its files and its logs."""
