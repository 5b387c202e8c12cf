"""The official Python client, with a callback for each kind of question."""

from mcp import Client, types

FIELD = "Ada"
SAMPLE = "Forty-two."
ROOT_URI = "file:///project"


def official_client(server, mode, field, **options):
    """It fills in one `field` of any form."""

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={field: FIELD})

    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text=SAMPLE), model="none")

    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=ROOT_URI)])

    callbacks = {"elicitation_callback": elicit, "sampling_callback": sample, "list_roots_callback": list_roots}
    return Client(server, mode=mode, read_timeout_seconds=60, **callbacks, **options)
