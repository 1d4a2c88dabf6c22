"""A diagnosis as typed objects, with the keys of its JSON.

scripts/diagnosis_classes.py writes this file from the schema.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    schema: str
    # Of gpuscope
    version: str
    # How a profiled program ended; of a job, a rank that failed. All three are null if it still
    # ran, or if --stop ended it
    program: Program | None
    # The files that were read
    sources: list[Source]
    # How `gpuscope profile` made the capture
    recording: Recording | None
    # PyTorch, JAX, TensorFlow or CuPy
    framework: str | None
    # Each GPU that did something, by rank and number
    devices: list[Device]
    # The place in `devices` of the GPU that the rest is about
    subject: int | None
    # That of the longest loop
    step: Step | None
    # What the subject did, by first start. Every moment of the capture is in one
    phases: list[Phase] | None
    # What the rules had to go by, in words
    examined: list[str] | None
    # What the capture hides from them, in words
    unseen: list[str] | None
    # The part that is diagnosed
    steady: Steady | None
    # The share of the run that was traced: under 1 for a recording made in bursts, and for a file
    # that was cut
    coverage: float
    # Of the subject
    summary: Summary
    # Largest gain first, but after a `debug-setting` that gains 1.1× or more
    findings: list[Finding]
    # If all findings were fixed
    combined_speedup: float | None
    # What this kind of capture cannot show
    limitation: Limitation | None
    # All of the steady time, largest part first; the shares sum to 1
    time: list[TimeShare]
    # Heaviest first, over the whole of the subject's file
    kernels: list[Kernel]
    # The subject's operators that launched work, by name, shapes, type and pass, heaviest first.
    # Sums are over the whole capture
    ops: list[Operator] | None
    # The user's lines, heaviest first. A backward pass counts for the forward line that caused it
    lines: list[LineTime] | None
    # Heaviest first, with a model's layers as one
    modules: list[Module] | None
    # An average steady step of the longest loop. Streams that overlap count twice
    per_step: PerStep | None
    # The rank that the others wait for
    straggler: Straggler | None
    # Utilization over time
    series: Series | None
    # For drawing; a block that is partly idle is narrower by that much
    typical_step: list[Block]
    # What the program held on one card: the one that ran out, or else the fullest. Null if the
    # captures have no allocations
    memory: Memory | None
    # Why a part of the run is not in the captures. No gate passes unless it is empty
    missing: list[str] | None
    # Processes on the subject's card that are not the program's. Null if the captures show none
    other_processes: OtherProcesses | None
    # Where the captures are of a job's ranks
    job: Job | None
    # Lost records, a cut file, a guess, a profiler's distortion
    warnings: list[str]


@dataclass(frozen=True)
class Program:
    # Its exit status. Null if a signal ended it
    status: int | None
    # The number of that signal
    signal: int | None
    # The uncaught exception of a Python process that had started CUDA, without its message
    error: Uncaught | None


@dataclass(frozen=True)
class Source:
    # Its path
    file: str
    # In words
    format: str
    # Its size and a checksum, by which `compare` sees that it was recorded again
    fingerprint: str | None


@dataclass(frozen=True)
class Recording:
    # The program and its arguments, with *** for whatever could be a secret
    command: list[str]
    # A command without it is masked when it is read
    command_is_masked: bool | None
    # The machine's processor and system
    host: str
    # Stretches in which the GPU was traced
    bursts: int
    # The share of the traced time that was the recorder's own cost. It has been taken out of
    # every other figure
    recorder_share: float


@dataclass(frozen=True)
class Device:
    # Its number in the capture
    id: int
    # Of its process in the job
    rank: int | None
    # Its model
    name: str | None
    # Kernel records
    kernels: int | None
    # Readings in an nvidia-smi log
    samples: int | None
    # The union of its kernels, copies, memsets and graph replays over the whole capture
    busy_s: float | None
    # From the first of those to the end of the last; for a log, from its first sample to its last
    span_s: float | None
    # The share of the steady part in which a kernel runs; for a log alone, the mean of its
    # samples
    utilization: float | None
    # The mean of a log's samples: of those in the steady part, for a log by `gpuscope profile`
    logged_utilization: float | None
    # The share of the steady part lost to communication
    exposed_communication: float | None
    # As nvidia-smi -L shows it
    uuid: str | None
    # As `logged_utilization`, but without the idle time before and after the job
    active_utilization: float | None
    # How many of the log's samples that is the mean of
    active_samples: int | None
    # The most memory that the log shows in use on it, by any process
    logged_memory_bytes: int | None
    # Its own steps, for the confidence interval of a speedup
    steps: StepTimes | None


@dataclass(frozen=True)
class Step:
    # Steps in the capture, warm-up included; an estimate for a recording in bursts
    count: int
    # The median of the steady ones
    ms: float
    # Their mean; for the longest loop, with what interrupts it, but for waits for requests
    mean_ms: float
    found_by: str
    # Where `count` is an estimate, the steps that were traced
    traced_count: int | None


@dataclass(frozen=True)
class Phase:
    # One of those in docs/causes.md
    name: str
    # Its first start
    start_s: float
    # All of its time
    seconds: float
    # Of the whole capture
    share: float
    # Only a loop has one
    step: Step | None
    # The share of it in which a kernel ran; null if it was not traced
    utilization: float | None
    # It is a part of the steady time
    is_diagnosed: bool
    # Shares of a training step on the GPU's clock, each with the waits before its kernels
    step_parts: StepParts | None
    # Outside a loop, the line with most of the host's time
    where: str | None


@dataclass(frozen=True)
class Steady:
    # Its start
    from_s: float
    # Its end
    to_s: float
    # The whole capture's length
    capture_s: float
    chosen_by: str


@dataclass(frozen=True)
class Summary:
    # Of the steady part, with neither a kernel nor a copy running
    idle_share: float | None
    # Of the matmuls, convolutions and attention in an average step of the longest loop
    flops_per_step: float | None
    # The part of that which is scaled from kernels' times, in steps whose shapes were not
    # recorded and differ
    estimated_flops_share: float | None
    # Their rate over the datasheet's dense peak for their type
    mfu: float | None
    # The step's time over the sum of its operators' limits. Kernels with no limit count with
    # their own time
    headroom: float | None
    # The share of that loop's kernel time that has an operator
    operator_coverage: float | None
    # The share of it that has a line of the user's
    line_coverage: float | None
    # Over the whole capture
    upload_s: float | None
    # Likewise
    download_s: float | None
    # Kernels and graph replays in the steady part
    launches_per_s: float | None
    # Those of them under 5 µs
    short_kernel_share: float | None
    # The card's memory
    memory_bytes: int | None
    # The most that the program held. Null if the capture cannot tell it from another process's
    peak_memory_bytes: int | None
    # The least that no process held
    free_memory_bytes: int | None
    # From a log with GPM metrics: the mean share of multiprocessors that have work
    sm_activity: float | None
    # Likewise: resident warps over the card's slots
    sm_occupancy: float | None
    # Likewise: the share of the time that tensor cores work
    tensor_activity: float | None
    # Likewise: the share of the memory's bandwidth in use
    dram_activity: float | None
    # From a log by `gpuscope profile`: the mean load of the CPUs that the program may use, or of
    # its container's quota if that is higher
    cpu_load: float | None
    # Likewise, of whichever core is the busiest at each time
    busiest_core_load: float | None
    # Of a trace of the GPU. It decides whose tools the advice names
    platform: str | None


@dataclass(frozen=True)
class Finding:
    cause: str
    # The cause in words
    title: str
    # The one of `phases` that has most of it, and that `evidence` is of
    phase: int | None
    # Of the steady time, as traced
    share: float
    # If this cause alone were removed, with no profiler attached
    speedup: float | None
    # The innermost frame of the user's own code; for a backward pass, that of the forward pass
    where: Where | None
    # The line that matters within a library that `where` calls
    library: Where | None
    # The operator, range or calls, as a phrase
    place: str | None
    # In numbers
    evidence: str
    # In the framework's terms
    fix: str
    # A cheaper fix that gains less
    partial: PartialFix | None
    # A reason for doubt
    caveat: str | None


@dataclass(frozen=True)
class Limitation:
    # Why
    reason: str
    # What would
    remedy: str


@dataclass(frozen=True)
class TimeShare:
    cause: str
    # In words
    title: str
    # Its length
    seconds: float
    # Of the steady time
    share: float


@dataclass(frozen=True)
class Kernel:
    # In full
    name: str
    # Launches
    calls: int
    # Their time
    total_s: float | None
    # Of all kernels' time
    share: float | None
    # Resident warps over the card's slots
    occupancy: float | None
    # Whether it uses them
    tensor_cores: bool | None
    bound: str | None
    # By counters; otherwise the three above follow from its name and launch shape
    measured: bool
    # As a share of the peak
    compute_throughput: float | None
    # Likewise
    memory_throughput: float | None
    # In a launch, on average
    blocks: float | None
    # Its share of the steady part is under a quarter of that above, as for an autotuner's
    # kernels. The tables and --kernels pass over it
    outside_loop: bool | None
    # What its warps wait for, by Nsight Compute's counters: largest first, down to 1%
    stall_reasons: list[StallReason] | None


@dataclass(frozen=True)
class Operator:
    # As the framework has it, such as aten::mm, or XLA's instruction
    name: str
    # Of its input tensors, with at most four of a list. Null for calls whose shapes were not
    # recorded, which are listed by module
    shapes: list[list[int]] | None
    # The type that it computes in, such as bf16
    dtype: str | None
    # Of the operator, which may launch several kernels
    calls: int
    # The GPU's time for them
    total_s: float
    # A multiply-add counts as 2
    flops: float | None
    # With each input read once and each output written once
    bytes: float | None
    # What this card needs for that arithmetic or that traffic, whichever takes longer
    limit_s: float | None
    # The user's line that has most of its time
    where: Where | None
    # As in a finding
    library: Where | None
    # The innermost nn.Module, with * for a layer's number, or XLA's name scope
    module: str | None
    # It ran in a backward pass
    backward: bool


@dataclass(frozen=True)
class LineTime:
    # As the capture has it
    file: str
    # See line_starts_function
    line: int
    # Its name
    function: str
    # The capture has the function's first line, not the one that ran
    line_starts_function: bool
    # Of its kernels, copies and fills, over the whole capture
    gpu_s: float
    # Of all such time
    share: float
    # In `lines` alone: the same for the lines of the libraries that it calls, heaviest first
    within: list[LineTime] | None


@dataclass(frozen=True)
class Module:
    # Its path in the model, and its class
    name: str
    # Without the time of the modules within it
    gpu_s: float
    # Of all the GPU's time
    share: float


@dataclass(frozen=True)
class PerStep:
    # Its length
    ms: float
    # The heaviest 100
    lines: list[StepLine]
    # The heaviest 100
    ops: list[StepOperator]


@dataclass(frozen=True)
class Straggler:
    # Its GPU's number
    device: int
    # Its rank
    rank: int | None
    # Of a typical rank's time, spent waiting for it
    share: float
    # Its own largest stall
    cause: str | None


@dataclass(frozen=True)
class Series:
    unit: str
    # In that unit
    at: list[float]
    # From 0 to 1
    utilization: list[float | None]


@dataclass(frozen=True)
class Block:
    # The host, a stream, or the idle time
    lane: str
    # As in `time`; on the host also launching and waiting
    cause: str
    # Its kernel or call
    name: str
    # From the step's start
    from_ms: float
    # Likewise
    to_ms: float


@dataclass(frozen=True)
class Memory:
    # A framework's allocator, the calls into CUDA, or only the card's readings
    counted_by: str
    # As the program numbers it
    device: int
    # In a job
    rank: int | None
    # The most in use. Null where only a framework's preallocation was seen
    peak_bytes: int | None
    # The most that the allocator had taken from the card
    reserved_bytes: int | None
    # The card's memory
    capacity_bytes: int | None
    # What each step leaves behind. 0 if the use has levelled off, and null with too few steps
    growth_bytes_per_step: int | None
    # Who holds `peak_bytes`, largest first
    at_peak: list[MemoryHolder]
    # The most in each stretch of the run
    series: MemorySeries | None
    # What would fit on the card, with a margin for the allocator. Null without a whole step of a
    # PyTorch model
    largest_batch: LargestBatch | None


@dataclass(frozen=True)
class OtherProcesses:
    found_by: str
    # The most at one time
    count: int | None
    # Whether they worked during the run. No gate passes unless it is false
    were_busy: bool | None
    # Those that can be seen. From nvidia-smi's process table, which does not say whose each is,
    # the program's are among them
    processes: list[CardProcess]


@dataclass(frozen=True)
class Job:
    # How many the job has, if a capture says
    ranks: int | None
    # Those without a capture
    missing_ranks: list[int]


@dataclass(frozen=True)
class Uncaught:
    # Its class
    type: str
    where: str | None


@dataclass(frozen=True)
class StepTimes:
    found_by: str
    # The steady ones
    steady: MeanStep
    # The same, with the slow steps at the start that are too many for a warm-up
    all: MeanStep
    # In a steady step
    kernels_per_step: float
    # The time in which a kernel ran
    kernel_ms_per_step: float | None
    # The steps of other loops that lie before or after this one
    other_loops: list[OtherLoop] | None
    # The time of the work that follows the loop, such as an evaluation
    tail_s: float


@dataclass(frozen=True)
class StepParts:
    # Waiting for the loader, and uploading the batch
    loading: float
    # With the loss
    forward: float
    # With what is recomputed for it
    backward: float
    # With the clipping of gradients
    optimizer: float
    # Between the update and the next batch, such as logging
    other: float


@dataclass(frozen=True)
class Where:
    # As the capture has it
    file: str
    # See line_starts_function
    line: int
    # Its name
    function: str
    # The capture has the function's first line, not the one that ran
    line_starts_function: bool


@dataclass(frozen=True)
class PartialFix:
    # What to do
    fix: str
    # Its own gain
    speedup: float


@dataclass(frozen=True)
class StallReason:
    # Nsight Compute's name, such as long_scoreboard
    reason: str
    # Of the warps' time
    share: float


@dataclass(frozen=True)
class StepLine:
    # The line
    where: Where | None
    # The heaviest operator that it calls
    called: str | None
    # Of the work that it launches, with that of its backward pass
    gpu_ms: float
    # For which the GPU waits for it
    idle_ms: float


@dataclass(frozen=True)
class StepOperator:
    # Whether it is of the backward pass
    backward: bool
    # Its name
    name: str
    # The type of its heaviest calls
    dtype: str | None
    # Of its work
    gpu_ms: float


@dataclass(frozen=True)
class MemoryHolder:
    # As the allocator rounds them
    bytes: int
    kind: str
    where: Where | None


@dataclass(frozen=True)
class MemorySeries:
    # The stretches' starts
    at_s: list[float]
    # In use
    allocated_bytes: list[int]
    # Taken from the card
    reserved_bytes: list[int] | None


@dataclass(frozen=True)
class LargestBatch:
    # Times the run's batch
    factor: float
    # `size_now` times `factor`, rounded down
    size: int | None
    # The run's batch, if its loader or its inputs show it
    size_now: int | None


@dataclass(frozen=True)
class CardProcess:
    # Null if NVML's is of another namespace
    pid: int | None
    # Of its program, without arguments
    name: str | None
    # What it held on the card
    memory_bytes: int | None


@dataclass(frozen=True)
class MeanStep:
    # How many were timed
    count: int
    # Their mean
    ms: float
    # Of that mean. Null for a single step
    standard_error_ms: float | None


@dataclass(frozen=True)
class OtherLoop:
    # As in `phases`
    name: str
    steps: MeanStep
