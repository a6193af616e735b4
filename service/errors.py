"""Failures that a client is told about. Each `detail` names the cause and the remedy."""


class ServiceError(Exception):
    status = 500
    code = "internal_error"
    title = "Internal error"

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail


class InvalidInputError(ServiceError):
    status = 422
    code = "invalid_input"
    title = "Invalid input"


class KeyReusedError(InvalidInputError):
    code = "idempotency_key_reused"


class UnauthorizedError(ServiceError):
    status = 401
    code = "unauthorized"
    title = "Unauthorized"


class ForbiddenError(ServiceError):
    status = 403
    code = "forbidden"
    title = "Forbidden"


class TooLargeError(ServiceError):
    status = 413
    code = "too_large"
    title = "Too large"


class NotFoundError(ServiceError):
    status = 404
    code = "not_found"
    title = "Not found"


class MissingFileError(NotFoundError, FileNotFoundError):
    """A record names a file that is not in the store."""


class ConflictError(ServiceError):
    status = 409
    code = "conflict"
    title = "Conflict"


class InUseError(ConflictError):
    code = "in_use"
    title = "Still in use"


class BrokenModelError(ConflictError):
    code = "broken_model"
    title = "Broken model"


class QueueFullError(ServiceError):
    status = 429
    code = "queue_full"
    title = "Queue full"


class NotReadyError(ServiceError):
    status = 503
    code = "not_ready"
    title = "Not ready"


class StoreUnavailableError(ServiceError):
    status = 503
    code = "store_unavailable"
    title = "Store unavailable"


class OverloadedError(ServiceError):
    status = 503
    code = "overloaded"
    title = "Overloaded"
