"""Every route. They are matched in this order, so the busiest come first."""

from genbound_service.routes import bounds, catalogue, datasets, health, jobs, pages

ENDPOINTS = [
    endpoint
    for module in (bounds, jobs, datasets, catalogue, health, pages)
    for endpoint in module.endpoints
]
