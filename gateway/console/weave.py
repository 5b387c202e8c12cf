"""`GET /v1/openapi.json`. Routes take what they need from `asking`, and depend on `asking.ANYONE` for the limits."""

from fastapi import APIRouter

router = APIRouter()
