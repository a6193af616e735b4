"""Failures that the caller can mend. Each message names the cause and the remedy."""


class EngineError(ValueError):
    code = "invalid_input"


class ParameterError(EngineError):
    code = "invalid_parameter"


class LabelError(EngineError):
    code = "invalid_label"


class DivergedError(EngineError):
    code = "diverged"


class ModelFileError(EngineError):
    code = "invalid_model_file"


class NotExportableError(EngineError):
    code = "not_exportable"


class BudgetError(EngineError):
    code = "memory_limit"


class SpillError(EngineError):
    code = "disk_full"
