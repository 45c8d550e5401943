"""`vcprep ui`: requests in, a page out. It is a front on the public functions."""
