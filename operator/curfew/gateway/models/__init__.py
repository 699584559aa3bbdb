"""The adapter for model APIs. Imported only where a provider is declared, since the price list is large.

`provider` takes the agent's request and `routes` says what it is. `metering` bounds it, with `caps` and `prices`.
An `exchange` sends it, follows the answer with one of `readings`, and hands it to the agent's `reply`.
"""
