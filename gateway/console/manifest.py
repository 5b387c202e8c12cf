"""`GET /v1/manifest`."""

from fastapi import APIRouter

router = APIRouter()
