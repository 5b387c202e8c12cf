"""Framing and connections: lines, server-sent events, HTTP/1.1 and ZAP. Nothing here knows MCP."""
