"""`python -m service.openapi` prints the OpenAPI document."""

import json

from service.app import create_app
from service.settings import Settings

if __name__ == "__main__":
    print(json.dumps(create_app(Settings()).openapi(), indent=2))
