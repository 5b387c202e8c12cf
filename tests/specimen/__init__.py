"""A strict MCP app to stand behind the door in tests. It shares no code with the gateway or with an SDK.

    python -m tests.specimen --era modern|legacy|both [--revision 2025-11-25] --transport stdio|http|sse|zap
                             [--socket PATH | --port N] [--tls CERT KEY] [--replies json|sse]

The endpoint is /mcp (/sse for the old HTTP+SSE transport). The socket defaults to $FLEETDOOR_SOCKET, and `--port 0`
prints the chosen port once it listens. `--revision` is the newest legacy revision that it agrees to. `--replies json`
still streams a reply that has a notification or a question before it.

Tools for scenarios. Each gives its data as `structuredContent` and as JSON text.

    echo(...)                      Its arguments.
    whoami()                       {headers, meta, capabilities, session, revision, pid}. Header names are lower case.
    wait(key)                      One progress notification, then blocks until cancelled or released.
    release(key)                   Ends the waits on that key, present and future.
    journal(key)                   {started, finished, cancelled}: counts of the calls, of any tool but `journal` and
                                   `release`, that had this `key` argument. A retry that answers a question continues
                                   a call, so a call that ran once shows started = 1 in both eras.
    ask(kind, text, rounds, key)   Asks `rounds` times in turn; {answers: [...]}. `kind` is elicitation (a form with
                                   one string, `answer`), sampling or roots.
    chatter(count, levels)         `count` times: progress 1..count, then a log "LEVEL N" at each level.
    announce(what, uri)            `what` is tools, prompts or resources (list_changed), or updated (for `uri`).
                                   {told: N} counts the listeners reached: poll it to wait for a subscription.
    grow(name)                     Adds a tool that echoes, and announces the change.
    fail(code, message, data)      Answers with that JSON-RPC error.
    link(card)                     A resource_link to ui://card/CARD, which is readable but in no list or template.
    panel()                        Has `_meta.ui.resourceUri`, the listed ui://specimen/panel.
    routed(region, shard, dry, target.zone)
                                   Echoes. Its parameters are the headers Mcp-Param-Region, -Shard, -Dry and -Zone.
    primes()                       An array as outputSchema and structuredContent. Modern only.
    task_optional(key, text), task_required(key, text)
                                   Tasks, in 2025-11-25 and in the modern extension. With `text` they first elicit;
                                   with `key` they block like `wait`.

The tools, prompts and resources that the official conformance suite expects are in `conformance` and `content`.

What it refuses, so that a gateway's mistake fails a test:

- Modern: missing or malformed `_meta`; a missing or wrong MCP-Protocol-Version, Mcp-Method, Mcp-Name or Mcp-Param-*;
  a requestState that is dropped, altered or from another call. Only a closed stream cancels an HTTP call.
- Legacy: a request before initialize and initialized; a missing session id or version header; modern `_meta` keys and
  retry fields; server/discover. Only notifications/cancelled cancels a call.
- Both: an Accept without both types; a Host that is not local or has no port; a foreign Origin; any cursor; an id that
  is still in flight. It asks only for what the client declared. On stdio, `--era both` keeps the first message's era.

Like real ZAP apps, it checks no Host on ZAP, and in the legacy era serves a request that has no session, whatever its
`_meta`. Such a request cannot be asked a question.
"""
