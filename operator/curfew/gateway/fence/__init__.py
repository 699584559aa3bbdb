"""The proxy that is a fenced agent's only way out.

`proxy` takes its connections, and tunnels those to a host with only plain entries. For any other it opens TLS with the
run's own `authority`, and `requests` forwards each request. Both make calls of them, by `rules/fence/`.
"""
