"""AWS keys, and signing a request again with them."""
