"""Times libcoll beside other MPIs on the same test network."""
