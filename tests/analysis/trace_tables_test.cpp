#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <sqlite3.h>

#include <memory>
#include <string>
#include <vector>

#include "analysis/importers/load.hpp"
#include "analysis/importers/operator_inputs.hpp"
#include "analysis/trace/builder.hpp"
#include "analysis/trace/limits.hpp"
#include "fakes/temporary_folder.hpp"
#include "profiler/format/writer.hpp"
#include "render/chrome_trace/trace_export.hpp"

namespace gpuscope::trace {
namespace {

using Texts = std::vector<std::string>;
using Sizes = std::vector<std::int64_t>;
using Losses = std::vector<Loss>;

Trace trace_of_bytes(const std::string& bytes) {
  const testing::TemporaryFolder folder;
  folder.write("capture", bytes);
  return load({folder.path() / "capture"}, {});
}

Trace trace_of_events(const Texts& events) {
  return trace_of_bytes(fmt::format(R"({{"traceEvents":[{}]}})", fmt::join(events, ",")));
}

Timeline timeline_of_events(const Texts& events) {
  return std::move(trace_of_events(events).timelines.at(0));
}

// It has one kernel, at 1000 ns and on stream 7 of process 1.
Timeline timeline_of_sql(const std::string& sql) {
  const testing::TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "run.sqlite";
  {
    sqlite3* opened = nullptr;
    sqlite3_open(file.c_str(), &opened);
    const std::unique_ptr<sqlite3, int (*)(sqlite3*)> database(opened, sqlite3_close);
    const std::string all = R"(PRAGMA synchronous = OFF;
      CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, streamId, correlationId, globalPid);
      INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1000, 2000, 7, 1, 16777216);)" +
                            sql;
    EXPECT_EQ(sqlite3_exec(opened, all.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
  }
  return std::move(load({file}, {}).timelines.at(0));
}

std::string slice_json(std::string_view category, std::string_view name, int start_us,
                       int length_us, std::string_view arguments = "", int thread = 1,
                       int process = 1) {
  return fmt::format(
      R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{{}}}}})",
      category, name, process, thread, start_us, length_us, arguments);
}

std::string memory_json(std::string_view name, int at_us, std::string_view arguments) {
  return fmt::format(
      R"({{"ph":"i","cat":"cpu_instant_event","name":"{}","pid":1,"tid":1,"ts":{},"args":{{{}}}}})",
      name, at_us, arguments);
}

// A host as process 1, and a GPU as process 2.
Timeline timeline_of_xla(Texts events) {
  events.emplace_back(R"({"ph":"M","name":"process_name","pid":1,"args":{"name":"/host:CPU"}})");
  events.emplace_back(
      R"({"ph":"M","name":"process_name","pid":2,"args":{"name":"/device:GPU:0"}})");
  return timeline_of_events(events);
}

// From the innermost.
Texts frames_of(const Timeline& timeline, FrameId stack) {
  Texts frames;
  for (; stack != 0; stack = timeline.frames[stack].caller) {
    const Frame& frame = timeline.frames[stack];
    frames.push_back(fmt::format("{}|{}|{}", timeline.names[frame.file], frame.line,
                                 timeline.names[frame.function]));
  }
  return frames;
}

const Operator& operator_of_range(const Timeline& timeline, std::size_t range) {
  return timeline.operators[timeline.ranges.at(range).op()];
}

const OperatorDetails& details_of_range(const Timeline& timeline, std::size_t range) {
  return timeline.operator_details[operator_of_range(timeline, range).details];
}

std::string operator_name(const Timeline& timeline, OperatorId op) {
  return op == 0 ? "" : timeline.names[timeline.ranges.at(timeline.operators[op].range).name];
}

// For each range, the name of its forward operator.
Texts forward_names(const Timeline& timeline) {
  Texts names;
  for (const Range& range : timeline.ranges) {
    names.push_back(operator_name(timeline, timeline.operators[range.op()].forward));
  }
  return names;
}

Texts hlo_texts(const Timeline& timeline, std::uint32_t row) {
  const HloOp& op = timeline.hlo_ops.at(row);
  return {timeline.names[op.name], timeline.names[op.module], timeline.names[op.scope]};
}

TEST(TraceFrames, EachNotationGivesItsFields) {
  const auto fields = [](std::string_view text) {
    const ParsedFrame frame = parse_frame(text);
    return std::tuple(frame.kind, frame.file, frame.line, frame.function);
  };
  EXPECT_EQ(fields("/a (b)/c.py(42): step"),
            std::tuple(FrameKind::source, "/a (b)/c.py", 42, "step"));
  EXPECT_EQ(fields("write in libc.so.6"), std::tuple(FrameKind::native, "libc.so.6", 0, "write"));
  EXPECT_EQ(fields("<built-in function sleep>"), std::tuple(FrameKind::built_in, "", 0, "sleep"));
  EXPECT_EQ(fields("time sleep"), std::tuple(FrameKind::built_in, "", 0, "time.sleep"));
  EXPECT_EQ(fields("nn.Module: Linear_3"), std::tuple(FrameKind::module, "", 0, "Linear_3"));
  EXPECT_EQ(fields("main"), std::tuple(FrameKind::other, "", 0, ""));
}

TEST(TraceFrames, AFunctionsCallerIsTheOneAroundItOnItsThread) {
  const Timeline timeline = timeline_of_events({
      slice_json("python_function", "a.py(7): forward", 12, 2),
      slice_json("python_function", "a.py(1): main", 10, 90),
      slice_json("python_function", "nn.Module: Net_0", 11, 9),
      slice_json("python_function", "b.py(3): load", 13, 1, "", 2),
      slice_json("python_function", "a.py(7): forward", 20, 5),
      slice_json("python_function", "a.py(7): forward", 30, 5),
  });
  const auto stack = [&](std::size_t at) {
    return frames_of(timeline, timeline.ranges[at].frame());
  };
  EXPECT_EQ(stack(2), (Texts{"a.py|7|forward", "|0|Net_0", "a.py|1|main"}));
  EXPECT_EQ(stack(3), Texts{"b.py|3|load"});
  EXPECT_EQ(stack(4), (Texts{"a.py|7|forward", "a.py|1|main"}));
  EXPECT_EQ(timeline.ranges[4].frame(), timeline.ranges[5].frame());
}

TEST(TraceFrames, ComeFromOldOperatorsXlaAndNsight) {
  const Timeline old = timeline_of_events(
      {slice_json("Operator", "aten::mm", 1, 1, R"("Call stack":"t.py(3): f;m.py(9): <module>")")});
  EXPECT_EQ(frames_of(old, operator_of_range(old, 0).stack),
            (Texts{"t.py|3|f", "m.py|9|<module>"}));

  const Timeline xla =
      timeline_of_xla({slice_json("", "$m.py:4 main", 1, 9), slice_json("", "$time sleep", 2, 1)});
  EXPECT_EQ(frames_of(xla, xla.ranges[1].frame()), (Texts{"|0|time.sleep", "m.py|4|main"}));

  const Timeline nsight = timeline_of_sql(R"(
    CREATE TABLE StringIds (id, value);
    INSERT INTO StringIds VALUES (1, 'cudaMalloc'), (2, '/lib/libx.so'), (3, 'main'), (4, '/app');
    CREATE TABLE CUDA_CALLCHAINS (id, symbol, module, stackDepth);
    INSERT INTO CUDA_CALLCHAINS VALUES (5, 1, 2, 0), (5, 3, 4, 1);
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, nameId, callchainId);
    INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (10, 20, 1, 5);)");
  EXPECT_EQ(frames_of(nsight, nsight.calls.at(0).stack),
            (Texts{"libx.so|0|cudaMalloc", "app|0|main"}));
}

constexpr std::string_view kTypedInputs =
    R"("Input type":["c10::BFloat16","TensorList","Scalar","ScalarList","Scalar","","float"],)"
    R"("Input Dims":[[8,4],[[2],[3,5]],[],[],[],[],[]],)"
    R"("Input Strides":[[1,8],[[1],[5,1]],[],[],[],[],[]],)"
    R"("Concrete Inputs":["","","2.","[1, -1]","True","",""])";

void expect_typed_inputs(const std::vector<Argument>& inputs) {
  using enum ArgumentKind;
  std::vector<ArgumentKind> kinds;
  std::ranges::transform(inputs, std::back_inserter(kinds), &Argument::kind);
  ASSERT_EQ(kinds,
            (std::vector{tensor, tensor_list, scalar, scalar_list, scalar, unknown, tensor}));
  EXPECT_EQ(inputs[0].dtype, DType::bf16);
  EXPECT_EQ(inputs[0].tensors.at(0).sizes, (Sizes{8, 4}));
  EXPECT_EQ(inputs[0].tensors.at(0).strides, (Sizes{1, 8}));
  EXPECT_EQ(inputs[1].tensors.at(1).sizes, (Sizes{3, 5}));
  EXPECT_EQ(inputs[1].tensors.at(1).strides, (Sizes{5, 1}));
  EXPECT_EQ(inputs[2].values, std::vector<Scalar>{2.0});
  EXPECT_EQ(inputs[3].values, (std::vector<Scalar>{std::int64_t{1}, std::int64_t{-1}}));
  EXPECT_EQ(inputs[4].values, std::vector<Scalar>{true});
  EXPECT_EQ(inputs[6].tensors.at(0).sizes, Sizes{});
}

TEST(TraceOperators, HaveTypedInputsThatAreHeldOnce) {
  const Timeline timeline =
      timeline_of_events({slice_json("cpu_op", "aten::a", 1, 1, kTypedInputs),
                          slice_json("cpu_op", "aten::b", 3, 1, kTypedInputs),
                          slice_json("cpu_op", "aten::c", 5, 1, R"("Input Dims":[[8,5]])")});
  expect_typed_inputs(details_of_range(timeline, 0).inputs);
  EXPECT_EQ(&details_of_range(timeline, 0), &details_of_range(timeline, 1));
  EXPECT_EQ(details_of_range(timeline, 2).inputs.at(0).tensors.at(0).sizes, (Sizes{8, 5}));
  EXPECT_EQ(timeline.operator_details.size(), 3U);
}

TEST(TraceOperators, InputsThatMakeNoSenseAreUnknown) {
  Names names;
  const std::vector<Argument> inputs = parse_pytorch_inputs(
      {R"([[2,"x"],7,[2,3]])", "[[],[],[1]]", R"(["float",3,"float"])", "[oops"}, names);
  ASSERT_EQ(inputs.size(), 3U);
  EXPECT_EQ(inputs[0].kind, ArgumentKind::unknown);
  EXPECT_EQ(inputs[1].kind, ArgumentKind::unknown);
  EXPECT_EQ(inputs[2].tensors.at(0).strides, Sizes{});
}

TEST(TraceOperators, TypesHaveTheNamesOfBothFrameworks) {
  using enum DType;
  const std::vector<std::pair<DType, Texts>> rows{
      {boolean, {"bool", "Bool"}},
      {int8, {"signed char", "Char", "int8"}},
      {uint8, {"unsigned char", "Byte", "uint8"}},
      {int16, {"short int", "Short", "int16"}},
      {int32, {"int", "int32"}},
      {int64, {"long int", "Long", "long long", "__int64", "int64"}},
      {fp8_e4m3, {"c10::Float8_e4m3fn", "c10::Float8_e4m3fnuz"}},
      {fp8_e5m2, {"c10::Float8_e5m2", "c10::Float8_e5m2fnuz"}},
      {fp16, {"c10::Half", "half"}},
      {bf16, {"c10::BFloat16", "bfloat16"}},
      {fp32, {"float", "Float"}},
      {fp64, {"double"}},
      {complex64, {"c10::complex<float>", "ComplexFloat", "complex64"}},
      {complex128, {"c10::complex<double>", "ComplexDouble", "complex128"}},
      {unknown, {"", "GenericList"}}};
  for (const auto& [dtype, names] : rows) {
    for (const std::string& name : names) {
      EXPECT_EQ(dtype_named(name), dtype) << name;
    }
  }
}

TEST(TraceOperators, CallsAndKernelsFindTheirsByExternalId) {
  const Timeline timeline = timeline_of_events({
      slice_json("kernel", "gemm", 9, 1, R"("External id":6,"correlation":50)"),
      slice_json("Kernel", "old", 11, 1, R"("external id":5,"correlation":51)"),
      slice_json("kernel", "orphan", 13, 1, R"("External id":99,"correlation":52)"),
      slice_json("kernel", "merged", 15, 1, R"("External id":7,"correlation":53)"),
      slice_json("cuda_runtime", "cudaLaunchKernel", 3, 1, R"("External id":6,"correlation":50)"),
      slice_json("cpu_op", "aten::mm", 2, 3, R"("External id":6)"),
      slice_json("cpu_op", "aten::linear", 1, 5, R"("External id":5)"),
      slice_json("cpu_op", "of rank 0", 7, 1, R"("External id":7)"),
      slice_json("cpu_op", "of rank 1", 7, 1, R"("External id":7)", 2),
  });
  Texts names;
  for (const Activity& kernel : timeline.activities) {
    names.push_back(operator_name(timeline, kernel.op));
  }
  EXPECT_EQ(names, (Texts{"aten::mm", "aten::linear", "", ""}));
  EXPECT_EQ(operator_name(timeline, timeline.calls.at(0).op), "aten::mm");
}

TEST(TraceOperators, ExternalIdsThatAreCorrelationsLinkNothing) {
  const Timeline timeline = timeline_of_events(
      {slice_json("cpu_op", "aten::view", 1, 1, R"("External id":50)"),
       slice_json("cuda_runtime", "cudaLaunchKernel", 3, 1, R"("External id":50,"correlation":50)"),
       slice_json("kernel", "gemm", 9, 1, R"("External id":50,"correlation":50)")});
  EXPECT_EQ(timeline.calls.at(0).op, 0U);
  EXPECT_EQ(timeline.activities.at(0).op, 0U);
}

// Two threads have shown the number 8, so only a flow can tell which made the node.
Texts autograd_events() {
  const auto numbered = [](int sequence, int forward_thread) {
    return fmt::format(R"("Sequence number":{},"Fwd thread id":{})", sequence, forward_thread);
  };
  return {slice_json("cpu_op", "aten::to", 1, 1, numbered(7, 0)),
          slice_json("cpu_op", "aten::mm", 3, 1, numbered(7, 0)),
          slice_json("cpu_op", "aten::relu", 5, 1, numbered(8, 0)),
          slice_json("cpu_op", "aten::tanh", 7, 1, numbered(8, 0), 3),
          slice_json("cpu_op", "ReluBackward0", 9, 1, numbered(8, 1), 2),
          slice_json("cpu_op", "MmBackward0", 11, 1, numbered(7, 1), 2)};
}

Texts autograd_events_with_a_flow() {
  Texts events = autograd_events();
  events.emplace_back(R"({"ph":"f","cat":"fwdbwd","id":4,"pid":1,"tid":2,"ts":9})");
  events.emplace_back(R"({"ph":"s","cat":"fwdbwd","id":4,"pid":1,"tid":1,"ts":5})");
  return events;
}

TEST(TraceOperators, BackwardIsTiedToForwardBySequenceAndByFlows) {
  const Timeline timeline = timeline_of_events(autograd_events());
  EXPECT_EQ(forward_names(timeline), (Texts{"", "", "", "", "", "aten::mm"}));
  EXPECT_EQ(operator_of_range(timeline, 5).sequence, 7U);
  EXPECT_EQ(operator_of_range(timeline, 5).forward_thread, 1);
  EXPECT_EQ(forward_names(timeline_of_events(autograd_events_with_a_flow())),
            (Texts{"", "", "", "", "aten::relu", "aten::mm"}));
}

constexpr std::string_view kAllReduce =
    R"("Collective name":"allreduce","In msg nelems":64,"Out msg nelems":32,"Group size":2,)"
    R"("dtype":"Half","Process Group Name":"3","Process Group Ranks":"[4, 6]",)"
    R"("In split size":"[1, ..., 9]","Out split size":"[30, 2]")";

void expect_all_reduce(const Timeline& timeline, const OperatorDetails& details) {
  ASSERT_TRUE(details.collective);
  const Collective one = details.collective.value_or(Collective{});
  EXPECT_EQ((Texts{timeline.names[one.name], timeline.names[one.group]}),
            (Texts{"allreduce", "3"}));
  EXPECT_EQ((Sizes{one.in_elements, one.out_elements, one.group_size}), (Sizes{64, 32, 2}));
  EXPECT_EQ(one.dtype, DType::fp16);
  EXPECT_EQ((std::vector{one.ranks, one.in_splits, one.out_splits}),
            (std::vector<Sizes>{{4, 6}, {}, {30, 2}}));
}

TEST(TraceOperators, ACollectiveHasItsSizesAndGroup) {
  const Timeline timeline =
      timeline_of_events({slice_json("cpu_op", "record_param_comms", 1, 1, kAllReduce)});
  expect_all_reduce(timeline, details_of_range(timeline, 0));
}

TEST(TraceOperators, XlaNamesAKernelsInstructionAndTensorFlowItsInputs) {
  const Timeline timeline = timeline_of_xla(
      {slice_json("", "fusion", 5, 1,
                  R"("hlo_op":"fusion.1","hlo_module":"jit_f","name":"f/add","tf_op":"XlaModule:")",
                  7, 2),
       slice_json("", "gemm", 7, 1, R"("tf_op":"dense/MatMul:MatMul")", 7, 2),
       slice_json("", "dense/MatMul:MatMul", 1, 1, R"x("shape":"(half[8,4];;int32[])")x")});
  EXPECT_EQ(hlo_texts(timeline, timeline.activities.at(0).hlo),
            (Texts{"fusion.1", "jit_f", "f/add"}));
  EXPECT_EQ(hlo_texts(timeline, timeline.activities.at(1).hlo),
            (Texts{"", "", "dense/MatMul:MatMul"}));
  const std::vector<Argument>& inputs = details_of_range(timeline, 0).inputs;
  ASSERT_EQ(inputs.size(), 3U);
  EXPECT_EQ(inputs[0].dtype, DType::fp16);
  EXPECT_EQ(inputs[0].tensors.at(0).sizes, (Sizes{8, 4}));
  EXPECT_EQ(inputs[1].kind, ArgumentKind::unknown);
  EXPECT_EQ(inputs[2].kind, ArgumentKind::tensor);
}

TEST(TraceOperators, NvtxRangesGiveShapesSequencesAndInstructions) {
  const Timeline timeline = timeline_of_sql(R"(
    CREATE TABLE NVTX_EVENTS (start, end, globalTid, text);
    INSERT INTO NVTX_EVENTS VALUES
      (1, 2, 1, 'aten::mm, seq = 3, op_id = 7, sizes = [[2, 3], []], input_op_ids = [(1,0), (0,-1)]'),
      (3, 4, 2, 'MmBackward0, seq = 3, op_id = 8'),
      (5, 6, 1, 'Thunk:#name=jit(f)/mul,hlo_op=fusion.2,unique_hlo_op_id=7#'),
      (7, 8, 1, 'XlaModule:#hlo_module=jit_f,program_id=4#');)");
  const std::vector<Argument>& inputs = details_of_range(timeline, 0).inputs;
  ASSERT_EQ(inputs.size(), 2U);
  EXPECT_EQ(inputs[0].tensors.at(0).sizes, (Sizes{2, 3}));
  EXPECT_EQ(inputs[1].kind, ArgumentKind::unknown);
  EXPECT_EQ(forward_names(timeline), (Texts{"", "aten::mm", "", ""}));
  EXPECT_EQ(hlo_texts(timeline, details_of_range(timeline, 2).hlo),
            (Texts{"fusion.2", "", "jit(f)/mul"}));
  EXPECT_EQ(hlo_texts(timeline, details_of_range(timeline, 3).hlo), (Texts{"", "jit_f", ""}));
}

TEST(TraceOperators, PastTheLimitsTheyLoseTheirArgumentsAlone) {
  TimelineBuilder builder;
  const auto heavy = [] {
    OperatorDetails details;
    details.inputs.reserve(kMostArgumentsBytes / sizeof(Argument) + 1);
    details.inputs.emplace_back();
    return details;
  };
  EXPECT_EQ(builder.operator_details(std::string(kLongestArgumentsBytes + 1, '['), heavy), 0U);
  EXPECT_EQ(builder.operator_details("first", heavy), 1U);
  EXPECT_EQ(builder.operator_details("second", heavy), 0U);
  EXPECT_EQ(builder.operator_details("first", heavy), 1U);
  EXPECT_EQ(builder.timeline().losses, (Losses{{LossReason::arguments, 2}}));
}

using WaitRow = std::tuple<WaitKind, Correlation, std::int64_t, Correlation, std::int64_t>;
using WaitRows = std::vector<WaitRow>;

WaitRows waits_of(const Timeline& timeline) {
  WaitRows rows;
  for (const Wait& wait : timeline.waits) {
    rows.emplace_back(wait.kind, wait.correlation, wait.stream, wait.event_record,
                      wait.event_stream);
  }
  return rows;
}

Texts wait_events() {
  constexpr std::string_view kEvent =
      R"("wait_on_stream":7,"wait_on_cuda_event_record_corr_id":2,)";
  return {slice_json("kernel", "gemm", 2, 1),
          slice_json("cuda_sync", "Context Sync", 40, 1, R"("stream":4294967295,"correlation":6)"),
          slice_json("cuda_sync", "Stream Wait Event", 1, 1,
                     fmt::format(R"({}"stream":20,"correlation":3)", kEvent)),
          slice_json("cuda_sync", "Event Sync", 20, 1,
                     fmt::format(R"({}"stream":-1,"correlation":4)", kEvent)),
          slice_json("cuda_sync", "Stream Sync", 30, 1, R"("stream":20,"correlation":5)")};
}

TEST(TraceWaits, ComeFromKinetoAndLeaveTheExtentAlone) {
  const Timeline timeline = timeline_of_events(wait_events());
  EXPECT_EQ(waits_of(timeline), (WaitRows{{WaitKind::stream_for_event, 3, 20, 2, 7},
                                          {WaitKind::host_for_event, 4, -1, 2, 7},
                                          {WaitKind::host_for_stream, 5, 20, -1, -1},
                                          {WaitKind::host_for_device, 6, -1, -1, -1}}));
  EXPECT_EQ(timeline.waits[0].start_ns, -1000);
  EXPECT_EQ(timeline.end_ns, 1000);
}

TEST(TraceWaits, InNsightAreForTheLastRecordOfTheirOwnEvent) {
  const Timeline timeline = timeline_of_sql(R"(
    CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT (streamId, correlationId, globalPid, eventId);
    INSERT INTO CUPTI_ACTIVITY_KIND_CUDA_EVENT VALUES
      (7, 2, 16777216, 1), (8, 4, 16777216, 1), (9, 9, 16777216, 1), (7, 1, 33554432, 2);
    CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
      (start, end, streamId, correlationId, globalPid, syncType, eventId);
    INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES
      (1, 2, 20, 3, 16777216, 2, 1), (3, 4, 4294967295, 5, 16777216, 1, 1),
      (5, 6, 20, 6, 16777216, 2, 2), (7, 8, 7, 7, 16777216, 2, 4294967295);)");
  EXPECT_EQ(waits_of(timeline), (WaitRows{{WaitKind::stream_for_event, 3, 20, 2, 7},
                                          {WaitKind::host_for_event, 5, -1, 4, 8},
                                          {WaitKind::stream_for_event, 6, 20, -1, -1},
                                          {WaitKind::host_for_stream, 7, 7, -1, -1}}));
}

// Time, device, address, bytes, allocated, reserved, and 1 if it failed.
std::vector<Sizes> allocations_of(const Timeline& timeline) {
  std::vector<Sizes> rows;
  rows.reserve(timeline.allocations.size());
  for (const Allocation& one : timeline.allocations) {
    rows.push_back({one.at_ns, one.device, static_cast<std::int64_t>(one.address), one.bytes,
                    one.allocated_bytes, one.reserved_bytes, one.is_out_of_memory ? 1 : 0});
  }
  return rows;
}

Texts memory_events() {
  const auto on_gpu = [](int bytes, int allocated) {
    return fmt::format(R"("Device Type":1,"Device Id":2,"Addr":64,"Bytes":{},)"
                       R"("Total Allocated":{},"Total Reserved":900)",
                       bytes, allocated);
  };
  return {slice_json("cpu_op", "aten::empty", 1, 1),
          memory_json("[memory]", 3, on_gpu(-100, 500)),
          memory_json("[memory]", 2, on_gpu(100, 600)),
          memory_json("[OutOfMemory]", 4, on_gpu(5000, 500)),
          memory_json("[memory]", 5, R"("Device Type":0,"Device Id":-1,"Bytes":4)"),
          memory_json("[memory]", 6, R"("Device Type":6,"Device Id":1,"Bytes":8)")};
}

TEST(TraceAllocations, OfPyTorchHaveTotalsThatGiveThePeak) {
  const Timeline timeline = timeline_of_events(memory_events());
  EXPECT_EQ(allocations_of(timeline), (std::vector<Sizes>{{1000, 2, 64, 100, 600, 900, 0},
                                                          {2000, 2, 64, -100, 500, 900, 0},
                                                          {3000, 2, 64, 5000, 500, 900, 1},
                                                          {4000, kHost, 0, 4, -1, -1, 0},
                                                          {5000, 1, 0, 8, -1, -1, 0}}));
  EXPECT_EQ(timeline.devices.at(2).peak_memory_bytes, 900);
}

TEST(TraceAllocations, OfCudaAddUpToThePeakWithoutPinnedMemory) {
  const Timeline timeline = timeline_of_sql(R"(
    CREATE TABLE CUDA_GPU_MEMORY_USAGE_EVENTS
      (start, deviceId, address, bytes, memKind, memoryOperationType);
    INSERT INTO CUDA_GPU_MEMORY_USAGE_EVENTS VALUES (1004, 0, 8, 50, 2, 0),
      (1001, 0, 8, 100, 2, 0), (1002, 0, 16, 30, 4, 0), (1003, 0, 8, 100, 2, 1), (1005, 0, 24, 999, 1, 0);)");
  EXPECT_EQ(allocations_of(timeline), (std::vector<Sizes>{{1, 0, 8, 100, -1, -1, 0},
                                                          {2, 0, 16, 30, -1, -1, 0},
                                                          {3, 0, 8, -100, -1, -1, 0},
                                                          {4, 0, 8, 50, -1, -1, 0},
                                                          {5, kHost, 24, 999, -1, -1, 0}}));
  EXPECT_EQ(timeline.allocations[1].kind, MemoryKind::managed);
  EXPECT_EQ(timeline.devices.at(0).peak_memory_bytes, 130);
}

TEST(TraceAllocations, OfXlaHaveTheirAllocatorsDevice) {
  const auto event = [](std::string_view name, int at_us, std::string_view allocator) {
    return slice_json("", name, at_us, 0,
                      fmt::format(R"("allocator_name":"{}","addr":"64","allocation_bytes":"256",)"
                                  R"("bytes_allocated":"512","bytes_reserved":"0")",
                                  allocator));
  };
  EXPECT_EQ(allocations_of(timeline_of_xla({event("MemoryAllocation", 1, "GPU_3_bfc"),
                                            event("MemoryDeallocation", 2, "xla_gpu_host_bfc")})),
            (std::vector<Sizes>{{0, 3, 64, 256, 512, -1, 0}, {1000, kHost, 64, -256, 512, -1, 0}}));
}

TEST(TraceUnifiedMemory, HasFaultsAndTheCausesOfMigrations) {
  const Timeline timeline = timeline_of_sql(R"(
    CREATE TABLE CUDA_UM_GPU_PAGE_FAULT_EVENTS
      (start, end, deviceId, address, numberOfPageFaults, faultAccessType);
    INSERT INTO CUDA_UM_GPU_PAGE_FAULT_EVENTS VALUES (1100, 1200, 0, 4096, 32, 2);
    CREATE TABLE CUDA_UM_CPU_PAGE_FAULT_EVENTS (start, address);
    INSERT INTO CUDA_UM_CPU_PAGE_FAULT_EVENTS VALUES (1050, 8192);
    CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, bytes, copyKind, migrationCause);
    INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (1120, 1180, 4096, 11, 2), (3000, 3100, 8, 1, NULL);)");
  const auto fault = [&](std::size_t at) {
    const PageFault& one = timeline.page_faults.at(at);
    return std::tuple(one.start_ns, one.end_ns, one.address, one.count, one.device, one.access);
  };
  EXPECT_EQ(fault(0), std::tuple(50, 50, 8192U, 1, kHost, Access::unknown));
  EXPECT_EQ(fault(1), std::tuple(100, 200, 4096U, 32, 0, Access::write));
  EXPECT_EQ(timeline.activities.at(1).migration, MigrationCause::coherence);
  EXPECT_EQ(timeline.activities.at(2).migration, std::nullopt);
}

TEST(TraceLosses, AreCountedByReason) {
  const std::string kernel = slice_json("kernel", "gemm", 5, 1);
  const std::string backwards = slice_json("kernel", "gemm", 9, -1);
  EXPECT_EQ(timeline_of_events({kernel}).losses, Losses{});
  EXPECT_EQ(timeline_of_events({kernel, backwards, R"({"ph" "X"})", backwards}).losses,
            (Losses{{LossReason::invalid_json, 1}, {LossReason::impossible_times, 2}}));
  EXPECT_EQ(trace_of_bytes(R"({"traceEvents":[)" + kernel + R"(,{"ph)").timelines.at(0).losses,
            (Losses{{LossReason::cut_short, std::nullopt}}));
  const Timeline nsight = timeline_of_sql(R"(
    CREATE TABLE DIAGNOSTIC_EVENT (text);
    INSERT INTO DIAGNOSTIC_EVENT VALUES ('Not all CUDA events might have been collected.');)");
  EXPECT_EQ(nsight.losses, (Losses{{LossReason::dropped, std::nullopt}}));
}

TEST(TraceLosses, OfARecordingGoToTheProcessThatDroppedThem) {
  using namespace std::string_view_literals;
  using recording::Kind;
  recording::Writer watcher(1, recording::Lane::watcher);
  watcher.add(Kind::run, {0}, "host\0train\0"sv);
  watcher.add(Kind::stop, {9000});
  std::string bytes =
      std::string(output::kRecordingMark) + std::string(recording::kVersionLine) + watcher.take();
  for (const int process : {2, 3}) {
    recording::Writer writer(process, recording::Lane::calls);
    writer.add(Kind::kernel, {1000, 1, 500, 7, writer.name("gemm")});
    writer.add(Kind::range,
               {900, process, 50, writer.name("aten::mm, op_id = 1, sizes = [[2, 3]]")});
    writer.add(Kind::dropped, {process == 3 ? 40 : 0});
    bytes += writer.take();
  }
  const Trace trace = trace_of_bytes(bytes);
  EXPECT_EQ(trace.timelines.at(0).losses, Losses{});
  EXPECT_EQ(trace.timelines.at(1).losses, (Losses{{LossReason::dropped, 40}}));
  EXPECT_EQ(details_of_range(trace.timelines[0], 0).inputs.at(0).tensors.at(0).sizes,
            (Sizes{2, 3}));
}

Timeline exported_and_read(const Texts& events) {
  const testing::TemporaryFolder folder;
  render::export_trace(trace_of_events(events), {}, folder.path() / "export.json");
  return std::move(load({folder.path() / "export.json"}, {}).timelines.at(0));
}

TEST(TraceExport, KeepsOperators) {
  const Timeline timeline = exported_and_read(
      {slice_json("cpu_op", "aten::a", 1, 1, kTypedInputs),
       slice_json("cpu_op", "comms", 3, 1, fmt::format(R"({},"External id":9)", kAllReduce)),
       slice_json("kernel", "nccl", 5, 1, R"("External id":9,"hlo_op":"sum.1")"),
       slice_json("kernel", "backwards", 9, -1)});
  expect_typed_inputs(details_of_range(timeline, 0).inputs);
  expect_all_reduce(timeline, details_of_range(timeline, 1));
  EXPECT_EQ(operator_name(timeline, timeline.activities.at(0).op), "comms");
  EXPECT_EQ(hlo_texts(timeline, timeline.activities.at(0).hlo), (Texts{"sum.1", "", ""}));
  EXPECT_EQ(timeline.losses, (Losses{{LossReason::impossible_times, 1}}));
}

TEST(TraceExport, KeepsDependenciesAndAllocations) {
  EXPECT_EQ(forward_names(exported_and_read(autograd_events_with_a_flow())),
            (Texts{"", "", "", "", "aten::relu", "aten::mm"}));
  EXPECT_EQ(waits_of(exported_and_read(wait_events())),
            waits_of(timeline_of_events(wait_events())));
  EXPECT_EQ(allocations_of(exported_and_read(memory_events())),
            allocations_of(timeline_of_events(memory_events())));
}

}  // namespace
}  // namespace gpuscope::trace
