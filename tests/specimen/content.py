"""Prompts, resources and completions. Their names and texts are those that the conformance suite asks for."""

import base64
import json
import re
import struct
import zlib

from .context import filled, form, text
from .rpc import INVALID_PARAMS, MODERN, Failure

LEGACY_NOT_FOUND = -32002
APP_HTML = "text/html;profile=mcp-app"
PANEL = "ui://specimen/panel"


def _red_pixel():
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"\0\xff\0\0"), b"IEND"]
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _silence():
    wave = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, 8000, 16000, 2, 16) + b"data" + struct.pack("<Ih", 2, 0)
    return b"RIFF" + struct.pack("<I", len(wave)) + wave


IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(_red_pixel()).decode()}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": base64.b64encode(_silence()).decode()}

RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "This is the content of the static text resource."},
    "test://static-binary": {"mimeType": "image/png", "blob": IMAGE["data"]},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watch this."},
    PANEL: {"mimeType": APP_HTML, "text": "<p>panel</p>"},
}
TEMPLATE = {"uriTemplate": "test://template/{id}/data", "name": "data", "mimeType": "application/json"}
SUGGESTIONS = {"ref/prompt": ["paris", "park", "party"], "ref/resource": ["1", "12", "123"]}

prompts = {}


def embedded(uri, words, mime_type="text/plain"):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": mime_type, "text": words}}


def list_resources():
    return [
        {"uri": uri, "name": uri.rpartition("/")[2], "description": f"A {body['mimeType']} sample."}
        | {"mimeType": body["mimeType"]}
        for uri, body in RESOURCES.items()
    ]


def read(context, params):
    uri = str(params.get("uri"))
    if uri in RESOURCES:
        body = RESOURCES[uri]
    elif match := re.fullmatch(r"test://template/([^/]+)/data", uri):
        data = {"id": match[1], "templateTest": True, "data": f"Data for ID: {match[1]}"}
        body = {"mimeType": "application/json", "text": json.dumps(data, separators=(",", ":"))}
    elif match := re.fullmatch(r"ui://card/(\d+)", uri):
        body = {"mimeType": APP_HTML, "text": f"<p>card {match[1]}</p>"}
    else:
        code = INVALID_PARAMS if context.revision == MODERN else LEGACY_NOT_FOUND
        raise Failure(code, "Resource not found", {"uri": uri})
    return {"contents": [{"uri": uri, **body}]}


def complete(params):
    match params:
        case {"ref": {"type": "ref/prompt", "name": str(name)}, "argument": {"value": str(start)}} if name in prompts:
            pass
        case {"ref": {"type": "ref/resource", "uri": uri}, "argument": {"value": str(start)}} if (
            uri == TEMPLATE["uriTemplate"]
        ):
            pass
        case _:
            raise Failure(INVALID_PARAMS, "No such prompt, template or argument")
    values = [each for each in SUGGESTIONS[params["ref"]["type"]] if each.startswith(start)]
    return {"completion": {"values": values, "total": len(values), "hasMore": False}}


async def get_prompt(context, params):
    name, arguments = str(params.get("name")), params.get("arguments", {})
    if name not in prompts:
        raise Failure(INVALID_PARAMS, f"Unknown prompt: {name}")
    listing, function = prompts[name]
    if missing := [each["name"] for each in listing["arguments"] if each["name"] not in arguments]:
        raise Failure(INVALID_PARAMS, f"Missing arguments: {', '.join(missing)}")
    return {"messages": [{"role": "user", "content": block} for block in await function(context, arguments)]}


def prompt(*required):
    def register(function):
        arguments = [{"name": name, "required": True} for name in required]
        listing = {"name": function.__name__, "description": function.__doc__, "arguments": arguments}
        prompts[function.__name__] = listing, function
        return function

    return register


@prompt()
async def test_simple_prompt(context, arguments):
    """One line of text."""
    return [text("This is a simple prompt for testing.")]


@prompt("arg1", "arg2")
async def test_prompt_with_arguments(context, arguments):
    """Repeats its two arguments."""
    return [text(f"Prompt with arguments: arg1='{arguments['arg1']}', arg2='{arguments['arg2']}'")]


@prompt("resourceUri")
async def test_prompt_with_embedded_resource(context, arguments):
    """Embeds a resource under the given URI."""
    return [
        embedded(arguments["resourceUri"], "Embedded resource content for testing."),
        text("Please process the embedded resource above."),
    ]


@prompt()
async def test_prompt_with_image(context, arguments):
    """Shows an image."""
    return [IMAGE, text("Please analyze the image above.")]


@prompt()
async def test_input_required_result_prompt(context, arguments):
    """Asks the user before it answers."""
    question = form("What context should the prompt use?", context="string")
    answers = await context.ask(stateless=True, user_context=question)
    return [text(f"Context: {filled(answers['user_context'], 'context')}")]
