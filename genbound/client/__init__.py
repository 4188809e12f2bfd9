"""Clients of a genbound service. Both run the same calls; they differ only in how they wait."""

from genbound.client.asynchronous import AsyncClient
from genbound.client.synchronous import Client

__all__ = ["AsyncClient", "Client"]
