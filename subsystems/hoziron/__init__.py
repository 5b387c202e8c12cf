"""Agents, workflows and first notice of loss, as five tools behind the door.

A *skill* names fleet tools, a *competency* is a prompt plus skills, an *agent* uses competencies or maps its input onto
one tool, and a *workflow* arranges tools and agents into durable steps. All of them reach the fleet through a
`Delegate`, which is the door as the caller who asked.

    tools -> agents -> model_loop (pydantic-ai) -> door
          -> workflows -> durable (DBOS) -> steps -> agents, door

`model_loop` and `durable` need the `hoziron` extra, and are imported on first use.
"""
