"""What the fence lets through: `urls` matches patterns, `hosts` knows special ones, and `entries` judges a request."""
