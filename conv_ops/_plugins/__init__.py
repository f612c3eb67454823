"""The backend contract, the pluggy hook that registers backends, and the choice among them."""
