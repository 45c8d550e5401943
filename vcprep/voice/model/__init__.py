"""What a voice is made of: the network, and the file that holds it."""
