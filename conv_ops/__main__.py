"""`python -m conv_ops` prints the configuration."""

from ._config import show_config

if __name__ == "__main__":
    show_config()
