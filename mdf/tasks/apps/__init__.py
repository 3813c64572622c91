"""App prediction: which apps will someone use in the next few minutes?"""
