"""How is a scenario played, and how is the pool drained afterwards?"""
