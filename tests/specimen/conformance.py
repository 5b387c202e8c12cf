"""The tools that the official conformance suite calls. It dictates their names, questions and texts."""

import asyncio
import json

from .catalog import broadcast, takes, tool
from .content import AUDIO, IMAGE, embedded
from .context import filled, form, refuses, roots, sample, says, structured, text
from .rpc import INTERNAL, Failure

STEP = 0.05  # the suite wants notifications spread over the call
NAME = form("What is your name?", name="string")
CONFIRM = form("Please confirm", ok="boolean")
ONE_OF_EACH = {"user_name": NAME, "greeting": sample("Generate a greeting", 50), "client_roots": roots()}


@tool()
async def test_simple_text(context, arguments):
    """Returns text."""
    return says("This is a simple text response for testing.")


@tool()
async def test_image_content(context, arguments):
    """Returns an image."""
    return {"content": [IMAGE]}


@tool(since="2025-03-26")
async def test_audio_content(context, arguments):
    """Returns a sound."""
    return {"content": [AUDIO]}


@tool()
async def test_embedded_resource(context, arguments):
    """Returns a resource."""
    return {"content": [embedded("test://embedded-resource", "This is an embedded resource content.")]}


@tool()
async def test_multiple_content_types(context, arguments):
    """Returns text, an image and a resource."""
    resource = embedded("test://mixed-content-resource", '{"test":"data","value":123}', "application/json")
    return {"content": [text("Multiple content types test:"), IMAGE, resource]}


@tool()
async def test_error_handling(context, arguments):
    """Returns a tool error."""
    return refuses("This tool intentionally returns an error for testing")


@tool(name="test_logging_tool")
@tool()
async def test_tool_with_logging(context, arguments):
    """Logs three messages."""
    for message in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        context.log("info", message)
        await asyncio.sleep(STEP)
    return says("Logged.")


@tool()
async def test_tool_with_progress(context, arguments):
    """Reports progress three times."""
    for done in (0, 50, 100):
        context.progress(done, 100)
        await asyncio.sleep(STEP)
    return says("Progressed.")


@tool(takes("prompt"))
async def test_sampling(context, arguments):
    """Asks the client's model."""
    content = (await context.ask(reply=sample(arguments["prompt"])))["reply"]["content"]
    blocks = content if isinstance(content, list) else [content]
    return says("LLM response: " + "".join(block.get("text", "") for block in blocks))


async def _elicit(context, lead, question):
    answer = (await context.ask(reply=question))["reply"]
    return says(f"{lead}: action={answer['action']}, content={json.dumps(answer.get('content', {}))}")


@tool(takes("message"))
async def test_elicitation(context, arguments):
    """Asks the user."""
    return await _elicit(context, "User response", form(arguments["message"], username="string", email="string"))


@tool()
async def test_elicitation_sep1034_defaults(context, arguments):
    """Asks with a default for each primitive type."""
    question = form(
        "Check these defaults",
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    )
    return await _elicit(context, "Elicitation completed", question)


def _titled(noun):
    return [{"const": f"value{n}", "title": f"{nth} {noun}"} for n, nth in enumerate(("First", "Second", "Third"), 1)]


@tool()
async def test_elicitation_sep1330_enums(context, arguments):
    """Asks with each kind of enum."""
    untitled = {"type": "string", "enum": ["option1", "option2", "option3"]}
    names = ["Option One", "Option Two", "Option Three"]
    question = form(
        "Pick some",
        untitledSingle=untitled,
        titledSingle={"type": "string", "oneOf": _titled("Option")},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": names},
        untitledMulti={"type": "array", "items": untitled},
        titledMulti={"type": "array", "items": {"anyOf": _titled("Choice")}},
    )
    return await _elicit(context, "Elicitation completed", question)


@tool()
async def test_trigger_tool_change(context, arguments):
    """Announces that the tools changed."""
    return structured({"told": broadcast("notifications/tools/list_changed")})


@tool()
async def test_trigger_prompt_change(context, arguments):
    """Announces that the prompts changed."""
    return structured({"told": broadcast("notifications/prompts/list_changed")})


@tool(name="test_streaming_elicitation")
@tool()
async def test_input_required_result_elicitation(context, arguments):
    """Asks for a name, and greets it."""
    answers = await context.ask(stateless=True, user_name=NAME)
    return says(f"Hello, {filled(answers['user_name'], 'name')}!")


@tool(name="test_missing_capability")
@tool()
async def test_input_required_result_sampling(context, arguments):
    """Asks the client's model for a capital."""
    return structured(await context.ask(stateless=True, capital_question=sample("What is the capital of France?")))


@tool()
async def test_input_required_result_list_roots(context, arguments):
    """Asks for the client's roots."""
    return structured(await context.ask(stateless=True, client_roots=roots()))


@tool(name="test_input_required_result_tampered_state")
@tool()
async def test_input_required_result_request_state(context, arguments):
    """Asks, and needs its state back."""
    await context.ask(confirm=CONFIRM)
    return says("state-ok")


@tool()
async def test_input_required_result_multiple_inputs(context, arguments):
    """Asks three things at once."""
    return structured(await context.ask(**ONE_OF_EACH))


@tool()
async def test_input_required_result_multi_round(context, arguments):
    """Asks two things in turn."""
    first = await context.ask(step1=form("Step 1: What is your name?", name="string"))
    second = await context.ask(step2=form("Step 2: What is your favorite color?", color="string"))
    return structured(first | second)


@tool()
async def test_input_required_result_capabilities(context, arguments):
    """Asks whatever the client can answer."""
    questions = {name: question for name, question in ONE_OF_EACH.items() if context.can_ask(question)}
    return structured(await context.ask(**questions) if questions else {})


@tool(takes("name"))
async def greet(context, arguments):
    """Greets, and is never a task."""
    return says(f"Hello, {arguments['name']}!")


@tool(takes(seconds="number", label="string"), task="optional")
async def slow_compute(context, arguments):
    """Takes some seconds."""
    await asyncio.sleep(arguments.get("seconds", 0))
    return says("Computed.")


@tool(since="2025-11-25", task="required")
async def failing_job(context, arguments):
    """A task that ends in a tool error."""
    return refuses("The job failed.")


@tool(task="optional")
async def protocol_error_job(context, arguments):
    """A task that ends in a JSON-RPC error."""
    raise Failure(INTERNAL, "The job broke.")


@tool(takes(filename="string"), task="optional")
async def confirm_delete(context, arguments):
    """A task that asks once."""
    return structured(await context.ask(confirm=form(f"Delete {arguments.get('filename')}?", confirm="boolean")))


@tool(task="optional")
async def multi_input(context, arguments):
    """A task that asks two things at once."""
    return structured(await context.ask(name=NAME, confirm=CONFIRM))


async def _ask_name(context):
    return {"name": filled((await context.ask(user_name=NAME))["user_name"], "name")}


@tool(since="2025-11-25", task="required", prelude=_ask_name)
async def test_tool_with_task(context, arguments):
    """Asks for a name, then greets it in a task."""
    return await greet(context, arguments)
