"""Derivatives and vmap of a `Request`, written once for every framework that has them."""
