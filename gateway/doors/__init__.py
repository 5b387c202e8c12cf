"""The door as each client's server.

A transport (`http`, `stdio`) reads messages and gives each request a `Reply` to write on. The adapter of the client's
era (`modern`, `legacy`) turns the request into a `Call`, and its outcome into a response.
"""
