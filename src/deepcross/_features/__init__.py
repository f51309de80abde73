"""From the values of a row to the input of the network."""
