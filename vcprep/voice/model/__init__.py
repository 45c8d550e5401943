"""What a voice is made of: the vocoder, the network, and the file that holds them."""
