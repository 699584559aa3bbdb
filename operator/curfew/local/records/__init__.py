"""What a user's local runs share, in place of an API server. There is no daemon: only files, locks and sockets.

`store` has the folders, and `keeping` writes a run's `record` there. `lost` ends the record of a run that was killed.
`settings` reads the user's own templates, policies and quotas, and `quotas` keeps their counts. `orders` reaches a
live run, and `resuming` takes over from a finished one, by its `start`.
"""
