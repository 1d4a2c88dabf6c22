"""Each target's first inputs, cut down from tests/data: a small input runs, and mutates, better."""

import gzip
import io
import json
import pickle
import sqlite3
import struct
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
sys.path.append(str(ROOT / "tests/support"))

import printed  # noqa: E402
import snapshots  # noqa: E402


def captures(pattern):
    files = sorted((DATA / "captures").glob(pattern))
    assert files, pattern
    return [gzip.decompress(x.read_bytes()) if x.suffix == ".gz" else x.read_bytes() for x in files]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def pruned(value, most):
    """With no list longer than `most`."""
    if isinstance(value, list):
        return [pruned(item, most) for item in value[:most]]
    if isinstance(value, dict):
        return {key: pruned(item, most) for key, item in value.items()}
    return value[:120] if isinstance(value, str) else value


def chrome():
    def rank(event):
        """Steps, then the GPU's work with its calls, then the rest; each from its start."""
        return event.get("cat", event["ph"]), event.get("ts", 0)

    noise = ("External id", "Record function id", "Sequence number", "Fwd thread id", "Ev Idx")
    for text in captures("*.json.gz"):
        trace = json.loads(text)
        kinds = {}
        for event in sorted((x for x in trace["traceEvents"] if "ph" in x), key=rank):
            event["args"] = {k: v for k, v in event.get("args", {}).items() if k not in noise}
            kinds.setdefault((rank(event)[0], event.get("pid")), []).append(event)
        events = [
            compact(pruned(event, 3))
            for (kind, _), alike in kinds.items()
            for event in alike[: 1 if kind in ("ac2g", "fwdbwd", "Trace") else 20]
        ]
        devices = compact(trace.get("deviceProperties", []))
        head = f'{{"deviceProperties":{devices},"distributedInfo":{{"rank":0}},"traceEvents":[\n'
        yield head + "".join(f"{event},\n" for event in events) + "{}]}"
    yield '[{"ph":"X","cat":"kernel","name":"C:\\dir\\", "pid":"GPU 0","ts":1e3,"dur":"2.5"},\n'


def varint(stream):
    value = shift = 0
    while (byte := stream.read(1)[0]) >= 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def as_varint(value, width):
    return bytes(value >> 7 * at & 0x7F | (0x80 if at < width - 1 else 0) for at in range(width))


def thinned(message, inside, most):
    """With `most` of each repeated field, and with times so wide that any can take their place."""
    stream, result, seen = io.BytesIO(message), b"", {}
    while stream.tell() < len(message):
        tag = varint(stream)
        number, kind = divmod(tag, 8)
        if kind == 0:
            value = varint(stream)
            field = as_varint(value, 10 if value >= 1 << 14 else 2)
        elif kind == 2:
            body = stream.read(varint(stream))
            body = thinned(body, inside[number], most) if number in inside else body[:160]
            field = as_varint(len(body), 3) + body
        else:
            field = stream.read(8 if kind == 1 else 4)
        seen[number] = seen.get(number, 0) + 1
        # A plane's tables of names stay whole.
        if seen[number] <= most or 3 in inside:
            result += as_varint(tag, 1 if tag < 0x80 else 2) + field
    return result


def xplane():
    # Planes, with their lines of events and their tables of names.
    layout = {1: {3: {4: {4: {}}}, 4: {2: {5: {}}}, 5: {2: {}}, 6: {}}}
    for space in captures("*.xplane.pb.gz"):
        yield space
        yield thinned(space, layout, 8)
        yield thinned(space, layout, 25)


def listing_of(database, most):
    def cell(value):
        return "null" if value is None else str(value)[:80].replace(",", ";").replace("\n", " ")

    lines = []
    for (table,) in database.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table'"
    ).fetchall():
        rows = database.execute(
            f"SELECT * FROM {table} LIMIT {100 if table == 'StringIds' else most}"
        )
        lines.append(f"#{table}," + ",".join(column[0] for column in rows.description))
        lines += [",".join(map(cell, row)) for row in rows]
    return "\n".join(lines) + "\n"


def nsys():
    rare = (
        "#CUPTI_ACTIVITY_KIND_GRAPH_TRACE,start,end,deviceId,streamId,correlationId,graphId\n"
        "1000,9000,0,7,1,2\n"
        "#CUDA_GPU_MEMORY_USAGE_EVENTS,start,deviceId,bytes,memKind,memoryOperationType\n"
        "1000,0,4096,2,0\n2000,0,4096,2,1\n"
        "#DIAGNOSTIC_EVENT,text\nSome events were lost\n"
    )
    for contents in captures("*.sqlite.gz"):
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(contents)
            with closing(sqlite3.connect(file.name)) as database:
                yield listing_of(database, 12) + rare
                yield listing_of(database, 60)
        yield contents


def ncu():
    (by_metric,), (raw,) = captures("passes.csv.gz"), captures("passes_raw.csv.gz")
    lines = by_metric.decode().splitlines(keepends=True)
    yield "==PROF== Connected\n" + "".join(lines[:50])
    yield "".join(lines[:20]).replace('","', '";"').replace(".", ",")
    table = [line[1:-1].split('","') for line in raw.decode().splitlines() if line.startswith('"')]
    wanted = (
        "stalled",
        "latency",
        "launch__",
        "duration",
        "throughput.avg",
        "tensor_cycles",
        "display",
    )
    columns = [x for at, x in enumerate(zip(*table)) if at < 11 or any(y in x[0] for y in wanted)]
    yield "".join(",".join(f'"{x}"' for x in row) + "\n" for row in list(zip(*columns))[:5])
    yield "".join(
        ",".join(f'"{x}"' for x in (f"{name} [{unit}]" if unit else name, *values[:3])) + "\n"
        for name, unit, *values in columns
    )
    yield "==ERROR== ERR_NVGPUCTRPERM\n"
    yield "".join([lines[0].upper(), *sorted(lines[1:30], key=lambda x: x[::-1]), *lines[1:9]])
    yield "".join(";".join(row[::-1]) + ";\n" for row in list(zip(*columns))[:4])
    for layout in printed.PAGE_LAYOUTS:
        yield printed.ncu_page(printed.LAUNCHES, layout)


def stats():
    for form in printed.STATS_FORMATS:
        yield form(printed.kernel_sums(with_grid=True)) + form(printed.api_sums())
        yield form(printed.gpu_sums(unit="ms"))
        yield form(printed.gpu_trace(steps=3))


def dcgm():
    fields = ["GPUTL", "GRACT", "SMACT", "POWER", "FBUSD", "DVCCTR"]
    values = ["93", "0.912", "0.500", "250.125", "4096", "32"]
    for entities in ["GPU 1", "GPU 0"], ["GPU 0", "GPU-I 0", "GPU-CI 0"], ["GPU-I 3"]:
        log = printed.dcgm_log(fields, [(name, values) for _ in range(6) for name in entities])
        yield log
        yield "".join(f"n1: 10:00:{at:02} {x}\n" for at, x in enumerate(log.splitlines()))


def archive():
    members = {
        "run/rank0/sums.csv": printed.in_csv(printed.kernel_sums()),
        "run/rank1/trace.json": '[{"ph":"X","cat":"kernel","name":"k","ts":1,"dur":2}]',
        "run/" + "long" * 30 + "/../smi.csv": "utilization.gpu\n5\n6\n7\n",
    }
    yield from (printed.tar_of(members, kind) for kind in ("", "gz", "xz", "bz2"))
    yield printed.zip_of(members)
    yield printed.tar_of({"inner.zip": printed.zip_of(members)}, links={"a.json": "../b"})


def smi():
    table, dmon, boxes = (captures(f"burn.{x}")[0].decode() for x in ("csv", "dmon", "txt"))
    header, *rows = table.splitlines(keepends=True)
    yield from (table, dmon, boxes, "".join(rows), table.replace(", ", ";").replace(".0", ",0"))
    yield "=timestamp,index,name,utilization.gpu\n" + "".join(
        ",".join(row.split(",")[:4]).replace(" %", "") + "\n" for row in rows
    )
    yield header.replace(" index,", "") + "".join(2 * row.replace(" 0,", "", 1) for row in rows)
    yield (
        "index, uuid, utilization.gpu [%], gpm.sm_activity [%], host.cpu [%], elapsed [s]\n"
        + "".join(f"{at % 2}, GPU-{at % 2}, {at * 7 % 100}, 50, 20, {at / 4}\n" for at in range(24))
    )
    for time in ("3/1/26 11:59:{:02} PM", "1 Mar 2026 10:00", "59:{:02}.5", "46083,4{:02}"):
        yield "TIMESTAMP;Host;INDEX;UTILIZATION_GPU;memory.used [MiB]\n;;;%;MiB\n" + "".join(
            f"{time.format(at * 7 % 20)};n{at % 2};0;0,9{at};71.000\n" for at in range(12)
        )
    yield "utilization.gpu, memory.used\n" + "0 %, 4 MiB\n95 %, 61,234 MiB\n0 %, 4 MiB\n" * 6
    yield table + table + "Unable to determine the device handle for GPU0: Unknown Error\n"
    yield "index, uuid, utilization.gpu, clocks.sm\n" + "".join(
        f"0, GPU-a, [N/A], 990\n1, {'GPU-b, 50, 990' if at < 4 else '[GPU is lost], ERR!, -'}\n"
        for at in range(8)
    )
    for text in (dmon, boxes):
        yield "".join(f"node{x}: {line}\n" for line in text.splitlines()[:24] for x in (1, 2))


ALLOCATION, RELEASE, MEMORY_TOTALS, FAILED_ALLOCATION = range(41, 45)


def records_of(recording):
    """As docs/recording.md has it: (process, lane, kind, numbers, text)."""
    file = io.BytesIO(recording)
    file.readline()
    while head := file.read(24):
        size, process, lane = struct.unpack("<4x3I8x", head)
        chunk, previous = io.BytesIO(file.read(size)), {}
        while first := chunk.read(1):
            kind = first[0] & 0x7F
            numbers = [varint(chunk) for _ in range(varint(chunk))]
            for at in range(
                3 if kind in (10, ALLOCATION, RELEASE) else 2 if 10 < kind <= 16 else 0
            ):
                numbers[at] = previous.get((kind, at), 0) + (numbers[at] >> 1 ^ -(numbers[at] & 1))
                previous[kind, at] = numbers[at]
            yield (
                process,
                lane,
                kind,
                numbers,
                chunk.read(varint(chunk)) if first[0] & 0x80 else b"",
            )


def sample_of(records, count):
    """A stretch from the middle of the run, with the definitions that it uses."""
    starts = sorted(numbers[0] for _, _, kind, numbers, _ in records if kind == 10)
    first, last = starts[len(starts) // 2], starts[: len(starts) // 2 + count + 1][-1]
    used, kept = set(), []
    for record in reversed(records):
        process, lane, kind, numbers, _ = record
        if kind <= 3 and (process, lane, kind, numbers[0]) not in used:
            continue
        has_time = 10 <= kind <= 16 or ALLOCATION <= kind <= MEMORY_TOTALS
        if has_time and not first <= numbers[0] <= last:
            continue
        if kind == 2:
            del numbers[7:]
        names = {
            2: numbers[1:],
            10: numbers[4:5],
            11: numbers[4:5],
            14: numbers[3:],
            15: numbers[3:],
        }
        stacks = {10: numbers[5:6], 16: numbers[3::2]}
        stacks |= dict.fromkeys((ALLOCATION, FAILED_ALLOCATION), numbers[6:7])
        for defined, ids in ((1, names), (2, stacks), (3, {11: numbers[5:6]})):
            used.update((process, lane, defined, x) for x in ids.get(kind, ()))
        if kind != 17:
            kept.append(record)
    return reversed(kept)


def recording():
    for whole in captures("*.gpuscope.gz"):
        yield whole[:4000]
        records = list(records_of(whole))
        for count in (20, 120):
            yield (
                b"".join(
                    " ".join(map(str, (process, lane, kind, *numbers))).encode()
                    + b"|%s\n" % text[:150].replace(b"\0", b"\t").replace(b"\n", b" ")
                    for process, lane, kind, numbers, text in sample_of(records, count)
                )
                + b"1 2 17|a.so+0x1\ta.cu(3): f\t\n1 0 18 5|\n1 0 19|a warning\n1 2 20 1 1|\n"
            )


def stored(*schemas):
    reports = (json.loads(file.read_text()) for file in sorted(DATA.glob("*.json")))
    found = [x for x in reports if x.get("schema", "legacy").startswith(schemas)]
    assert found, schemas
    return found


def bench_report():
    yield from map(compact, stored("legacy"))
    for whole in stored("gpuscope-bench/"):
        keys = (
            "schema",
            "meta",
            "health",
            "system",
            "afterwards",
            "warnings",
            "jitter",
            "timeline",
        )
        frame = pruned({key: whole[key] for key in (*keys, "sections") if key in whole}, 4)
        for section in sorted({case["section"] for case in whole["cases"]}):
            cases = [case for case in whole["cases"] if case["section"] == section]
            yield compact({**frame, "cases": cases[:4]})
        # Sections that only a job, or a longer preset, has.
        place = {"job": "1", "rank": 0, "ranks": 2, "turn": 0}
        sound = next(case for case in whole["cases"] if case["value"])
        for section, names in (
            ("interconnect", ("peer_0", "all_reduce_1024")),
            ("together", ("gemm", "gemm_alone")),
            ("burn", ("gemm",)),
        ):
            cases = [{**sound, "section": section, "name": name} for name in names]
            burn = {"at_s": [1, 2, 3], "rates": [5, 5, 4]}
            yield compact(
                {**frame, "meta": {**frame["meta"], "place": place}, "cases": cases, "burn": burn}
            )


def saved_report():
    for report in stored(
        "gpuscope-diagnosis/", "gpuscope-run-comparison/", "gpuscope-fleet/", "gpuscope-tuning/"
    ):
        yield compact(pruned(report, 4))
        yield compact(pruned(report, 12))


def small_library():
    source = """
        namespace n { inline int inner(volatile int* x) { return *x * *x; } }
        extern "C" int puts(const char*);
        extern "C" int outer(volatile int* x) { return n::inner(x) + n::inner(x + 1) + puts(""); }
    """
    flags = ("-g", "-O2", "-fPIC", "-shared", "-nostartfiles", "-Wl,-z,noseparate-code,-z,norelro")
    with tempfile.TemporaryDirectory() as folder:
        command = [ROOT / ".deps/build/bin/g++", *flags, "-o", f"{folder}/so", "-xc++", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        return Path(folder, "so").read_bytes()


def process():
    yield b"elf\n" + small_library()
    yield b"lines\n" + listing_of.__code__.co_linetable
    for minor in range(9, 15):
        words = struct.pack("<2Q8s", 0x030000F0 | minor << 16, 64, b"xdebugpy")
        yield b"python\n" + words + struct.pack("<90Q", *(8 * (at * 7 % 40) for at in range(90)))
    files = (
        "00400000-00452000 r-xp 00001000 08:02 173521      /usr/bin/python3\n",
        "0::/job\n4:cpu,cpuacct:/job\n",
        "model name\t: A CPU\n",
        "MemTotal:  16000000 kB\nMemAvailable:  8000000 kB\n",
        "cpu 2 0 2 9 0 0 0 0\ncpu0 1 0 1 4 0 0 0 0\ncpu1 1 0 1 5 0 0 0 0\n",
        "0-3,8\n",
        "150000 100000\n",
        "usage_usec 5000\n",
        "4000000000\n",
        "anon 1000000\n",
        "3\n",
        "32768K\n",
        "cpu0 5 0 1 9 0 0 0 0\ncpu1 9 0 1 5 0 0 0 0\n",
    )
    yield "machine\n" + "\f".join(files)
    yield "thread\n71 (a (b) c) S 70 71 70 0 -1 4194304\n"
    yield "thread\n202 0x7f10 0x80 0x0 0x0 0x0 0x0 0x7ffc10 0x7f2a30\n"
    yield b"thread\n" + struct.pack("<6Q", 6, 4096, 25, 0x7FFC10, 0, 0)
    for values in ("3 8 1 - - - - - - 7 0 a@1", "- - - 3 8 1 - - - - - -", "- - - - - - 3 8 1 7 0"):
        yield "launcher\n" + values.replace("-", "").replace(" ", "\n")


def text():
    log = captures("burn.csv")[0].decode()[:300] + "µs € 𝄞"
    for encoding in ("utf-8-sig", "utf-16"):
        yield b"encoded\n" + log.encode(encoding)
        yield b"encoded\n" + 2 * gzip.compress(log.encode(encoding), mtime=0) + bytes(9)
    yield b"encoded\n\xfe\xff" + log.encode("utf-16-be")
    summary = (DATA / "summary.csv").read_text()
    yield "summary\n" + summary
    yield "summary\n\ufeffA title\r\n" + summary.replace(",", ";").replace(".", ",")
    yield from ("card\n" + compact(record) for record in stored("gpuscope-card/"))
    report = pruned(stored("gpuscope-bench/")[0], 1)
    card = {"index": 0, "uuid": "GPU-0", "pci_bus_id": "0:1:0.0", "is_near": True}
    place = {"job": "1", "rank": 0, "ranks": 2, "turn": 0}
    request = {"kind": 2, "index": 0}
    barrier = {"section": 1, "step": 2, "text": "", "number": 0.5, "precedes_collective": False}
    for message in (
        [0, {"host": "a", "out": "b", "work": "c", "request": request, "cards": [card]}],
        [0, {"system": report["system"]}],
        [0, {"present": 2, "text": "", "number": 1, "cards_out": ["GPU-0"]}],
        [4, {"assignment": {"place": place, "neighbours": ["GPU-0"]}, "card": card}],
        [4, {"result": report["cases"][0]}],
        [5, {"keys": [{"path": "/a", "value": [1, 2]}]}],
        [10, {"request": [0, barrier]}],
        [11, {"rank": 1, "line": "[8,{}]"}],
        [14, {"collective": 0, "count": 1024, "calls_per_sample": 1, "samples": 5}],
    ):
        yield "message\n" + compact(message)
    yield "flags\nquick\ngemm,sdp pcie\npcie\ncuda:1\n10\nflash\n512,1024\n200\n5\n\n1h30m\n"
    yield "flags\n\n\n\ncpu\n\n\n\n\n\n90s\n"
    for value in ("1h30.5s", report["meta"]["timestamp"], "20260101_120000", "1 0 99 1 1 /a b"):
        yield "value\n" + value
    yield from ("value\n" + value for value in ("5%", "1.2x", "1, 64", "255 0 " * 64))
    events = (x for text in captures("*.fixed.json.gz") for x in json.loads(text)["traceEvents"])
    names = sorted({x["name"] for x in events if x.get("cat") in ("kernel", "python_function")})
    yield from (f"name\n{name}" for name in names[:: len(names) // 60 + 1])


def snapshot():
    whole = snapshots.snapshot()
    yield from (pickle.dumps(whole, protocol) for protocol in (2, 4, 5))
    yield pickle.dumps(whole["segments"])
    (history,) = whole["device_traces"]
    history[0]["action"] = "segment_map"
    history.append({"action": "oom", "size": 1 << 36, "device_free": 1 << 20})
    whole["device_traces"].append(history[:4])
    whole["allocator_settings"] = {"max_split_size": 1 << 25, "roundup_power2_divisions": {"8": 4}}
    whole["segments"][0]["blocks"][0]["history"] = [{"frames": snapshots.stack(3)}]
    yield pickle.dumps({**whole, "other": [{1}, b"x", None, 1 << 70, whole]})
    yield pickle.dumps({**whole, "global": Path()})


SEEDS = {
    target.__name__: target
    for target in (
        chrome,
        xplane,
        nsys,
        ncu,
        stats,
        dcgm,
        snapshot,
        archive,
        smi,
        recording,
        bench_report,
        saved_report,
        process,
        text,
    )
}
