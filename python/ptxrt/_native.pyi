from collections.abc import Callable
from typing import Any

version: str

def kernel_names() -> list[str]: ...
def make_function(
    name: str,
    doc: str,
    parameters: tuple[tuple[str, int], ...],
    indices: dict[str, int],
    positional_count: int,
    results: bytes,
    explains: bool,
    /,
) -> Callable[..., Any]: ...
def provider_schemas(name: str, /) -> list[tuple[bytes, bytes, list[Any], list[Any]]]: ...
def relabel_as_bf16(capsule: object, /) -> object: ...
