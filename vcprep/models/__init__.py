"""Pretrained models behind small interfaces, and fetching them."""
