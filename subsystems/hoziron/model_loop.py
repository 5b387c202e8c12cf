"""A model agent's tool-calling loop, on pydantic-ai."""

import re
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, Tool
from pydantic_ai.exceptions import AgentRunError, ModelConnectionError, ModelHTTPError, ToolFailed, UsageLimitExceeded
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model as Backend
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import FunctionToolset
from pydantic_ai.usage import UsageLimits

from subsystems.hoziron import templates
from subsystems.hoziron.definitions import Definitions, Model
from subsystems.hoziron.errands import Answer, Errand
from subsystems.hoziron.failure import CallerGone, Failure

_CALLS_FOR_EACH_STEP = 10
_LARGEST_BOUND = 1000

pydantic_ai.BANNER_ENABLED = False


class Loop:
    """One configured model, and its connections."""

    def __init__(self, model: Model):
        self._model = model
        self._backend = _connect(model)
        settings = ModelSettings()
        if model.temperature is not None:
            settings["temperature"] = model.temperature
        if model.max_tokens:
            settings["max_tokens"] = model.max_tokens
        self._agent = Agent(name="hoziron", model_settings=settings)

    async def run(self, errand: Errand, definitions: Definitions) -> Answer:
        agent, wanted = definitions.agents[errand.agent], definitions.tools_of_agent(errand.agent)
        instructions = [definitions.competencies[name].prompt for name in agent.competencies]
        fleet = await errand.delegate.fleet()
        if missing := fleet.lacking(wanted):
            instructions.append(f"These tools are not available now. Say so if you need one: {', '.join(missing)}.")
        tools: dict[str, Tool[Any]] = {}
        for listed in fleet.matching(wanted):
            # Both APIs refuse dots and long names, which MCP allows.
            alias = re.sub(r"[^A-Za-z0-9_-]", "_", listed["name"])[:64]
            while alias in tools:
                alias = f"t{len(tools)}_{alias}"[:64]
            tools[alias] = _tool(errand, listed, alias)
        try:
            result = await self._agent.run(
                errand.message,
                model=_Watched(self._backend, errand),
                instructions="\n\n".join(instructions) or None,
                toolsets=[FunctionToolset(list(tools.values()))],
                usage_limits=UsageLimits(
                    request_limit=agent.max_steps, tool_calls_limit=agent.max_steps * _CALLS_FOR_EACH_STEP
                ),
            )
        except UsageLimitExceeded:
            raise Failure(f"the agent {errand.agent} had no answer within max_steps = {agent.max_steps}") from None
        except AgentRunError as error:
            raise Failure(f"the model {self._model.name} {self._trouble(error, f'models.{agent.model}')}") from None
        return Answer(agent=errand.agent, answer=result.output, tools_called=errand.tools_called, missing_tools=missing)

    def _trouble(self, error: AgentRunError, key: str) -> str:
        if isinstance(error, ModelConnectionError):
            return f"cannot be reached; check that it is up, and {key}.base_url"
        if isinstance(error, ModelHTTPError):
            if error.status_code in (401, 403):  # such a body often quotes part of the key
                return f"refused the key (HTTP {error.status_code}); check {key}.api_key"
            text = f"answered with HTTP {error.status_code}: {templates.as_text(error.body)}"
        else:
            text = f"gave no usable answer: {error.message}"
        return (text.replace(self._model.api_key, "…") if self._model.api_key else text)[:500]


class _Watched(WrapperModel):
    """Reports and audits each request."""

    def __init__(self, backend: Backend, errand: Errand):
        super().__init__(backend)
        self._errand = errand

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        await self._errand.progress(f"Asking {self.model_name}")
        async with self._errand.delegate.audited("model_interaction", "model.request", self.model_name):
            try:
                return await super().request(messages, model_settings, model_request_parameters)
            except AgentRunError:
                raise
            except Exception as error:  # the Anthropic client lets a reply of the wrong shape through
                raise AgentRunError(f"{type(error).__name__}: {error}") from error


def _tool(errand: Errand, listed: dict[str, Any], alias: str) -> Tool[Any]:
    async def call(**arguments: Any) -> str:
        try:
            return templates.as_text(await errand.call(listed["name"], arguments))
        except CallerGone:
            raise
        except Failure as failure:
            raise ToolFailed(str(failure)) from None

    # In order, since a model's later call often counts on the effect of an earlier one.
    return Tool.from_schema(
        call, alias, listed.get("description"), _for_a_model(listed["inputSchema"]), sequential=True, strict=False
    )


def _for_a_model(schema: Any) -> Any:
    """llama.cpp turns a schema into a grammar, and fails on a large bound. The tool's app still enforces it."""
    if isinstance(schema, list):
        return [_for_a_model(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _for_a_model(part)
        for key, part in schema.items()
        if not (key in ("maxLength", "maxItems") and isinstance(part, int) and part > _LARGEST_BOUND)
    }


def _connect(model: Model) -> Backend:
    """Key and address are always given, or the SDKs would send a key from the environment to any address."""
    key = model.api_key or "none"
    if model.api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        address = model.base_url or "https://api.anthropic.com"
        return AnthropicModel(model.name, provider=AnthropicProvider(api_key=key, base_url=address))
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    address = model.base_url or "https://api.openai.com/v1"
    return OpenAIChatModel(model.name, provider=OpenAIProvider(api_key=key, base_url=address))
