"""Link prediction: who will meet tomorrow, and which ties does a graph miss?"""
