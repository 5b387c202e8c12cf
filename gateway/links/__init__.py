"""The door as each app's client.

A `Link` is an app's `Handler`. It reaches the app's *peer*, which knows how the app is started and which era it
speaks. The era's adapter (`Modern`, or a legacy `Session`) turns a `Call` into messages, and a `Channel` moves them.
An `Exchange` is one request on a channel, with all that the app sends back for it.
"""
