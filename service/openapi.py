"""`python -m service.openapi` prints the OpenAPI document."""

import json

from service.app import create_app
from service.processes import Commons
from service.settings import Settings

if __name__ == "__main__":
    print(json.dumps(create_app(Settings(), Commons.among(1)).openapi(), indent=2))
