"""A seeded sample of calls on many networks, timed beside other MPIs."""
