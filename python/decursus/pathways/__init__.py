"""Which typical care pathways do patients follow?"""
