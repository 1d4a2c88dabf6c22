from typing import Any

from gpuscope._call import Call

version: str

class Options: ...

def options(
    flops: float | None,
    bytes: float | None,
    peak: str,
    cold: bool,
    seconds: float | None,
    samples: int | None,
    profiler_is_running: bool | None,
) -> Options: ...
def time_call(call: Call, options: Options, /) -> dict[str, Any]: ...
def compare_calls(first: Call, second: Call, options: Options, /) -> dict[str, Any]: ...
