#include "profiler/injection/pytorch_probe.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/embedded.hpp"
#include "base/on_exit.hpp"
#include "profiler/injection/held_errors.hpp"
#include "profiler/injection/python_api.hpp"

namespace gpuscope::injection {
namespace {

PytorchProbe::Handlers& probe_handlers() {
  static PytorchProbe::Handlers handlers{};
  return handlers;
}

template <auto kHandler>
PyObject* call_handler(PyObject* /*self*/, PyObject* /*arguments*/) {
  without_gil(probe_handlers().*kHandler);
  return python().Py_BuildValue("");
}

// For each call that starts, pauses or ends the profiler.
PyObject* call_quietly(PyObject* /*self*/, PyObject* function) {
  const HeldErrors held;
  // Handlers run in reverse, and each call of the profiler may make more of its globals.
  const OnExit after(
      [] { std::ignore = ::on_exit(probe_handlers().before_kinetos_exit, nullptr); });
  return python().PyObject_CallFunctionObjArgs(function, nullptr);
}

// Of the objects that its first argument lists, those whose type is in its second. No other thread
// runs meanwhile, which would fail to resize a tuple that was listed.
PyObject* instances_among(PyObject* /*self*/, PyObject* arguments) {
  const PythonApi& api = python();
  std::unordered_set<PyObject*> wanted;
  try {
    PyObject* const types = api.PyTuple_GetItem(arguments, 1);
    for (std::int64_t at = 0; at < api.PyList_Size(types); ++at) {
      wanted.insert(api.PyList_GetItem(types, at));
    }
  } catch (const std::bad_alloc&) {
    return api.PyErr_NoMemory();
  }
  Reference found(api.Py_BuildValue("[]"));
  const Reference all(
      found ? api.PyObject_CallFunctionObjArgs(api.PyTuple_GetItem(arguments, 0), nullptr)
            : nullptr);
  if (!all) {
    return nullptr;
  }
  for (std::int64_t at = 0, count = api.PyList_Size(all.get()); at < count; ++at) {
    PyObject* const object = api.PyList_GetItem(all.get(), at);
    if (wanted.contains(Reference(api.PyObject_Type(object)).get()) &&
        api.PyList_Append(found.get(), object) != 0) {
      return nullptr;
    }
  }
  return found.release();
}

Reference required(PyObject* object) {
  if (object == nullptr) {
    python().PyErr_Clear();
    throw std::runtime_error("gpuscope's code failed within this Python");
  }
  return Reference(object);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    lines.push_back(text.substr(at, end - at));
  }
  return lines;
}

auto with_gil(const auto& action) {
  const int state = python().PyGILState_Ensure();
  const OnExit release([&] { python().PyGILState_Release(state); });
  return action();
}

bool has_imported_pytorch() {
  return python().is_running() && with_gil([] {
           PyObject* const modules = python().PySys_GetObject("modules");
           return modules != nullptr && python().PyDict_GetItemString(modules, "torch") != nullptr;
         });
}

struct Wrapping {
  std::atomic<int> threads = 0;
  std::atomic<bool> is_over = false;
};

Wrapping& wrapping() {
  static Wrapping state;
  return state;
}

}  // namespace

PytorchProbe::PytorchProbe(const Handlers& handlers) { probe_handlers() = handlers; }

// It is in no module, so nothing that the program lists or pickles changes.
PyObject* PytorchProbe::load() {
  constexpr int kStatements = 257;
  static auto methods = std::to_array<PyMethodDef>(
      {{"give_way", call_handler<&Handlers::give_way>, kTakesNoArguments, nullptr},
       {"release_records", call_handler<&Handlers::release_records>, kTakesNoArguments, nullptr},
       {"quietly", call_quietly, kTakesOneArgument, nullptr},
       {"instances_among", instances_among, kTakesATuple, nullptr}});
  Reference globals = required(python().Py_BuildValue(
      "{sssO}", "__name__", "gpuscope_probe", "__builtins__", python().PyEval_GetBuiltins()));
  for (PyMethodDef& method : methods) {
    const Reference function = required(python().PyCMethod_New(&method, nullptr, nullptr, nullptr));
    // A failure shows as the code is run.
    python().PyDict_SetItemString(globals.get(), method.name, function.get());
    python().PyErr_Clear();
  }
  const std::string source(embedded_file("pytorch_probe.py"));
  const Reference code =
      required(python().Py_CompileString(source.c_str(), "<gpuscope>", kStatements));
  required(python().PyEval_EvalCode(code.get(), globals.get(), globals.get()));
  return globals.release();
}

std::string PytorchProbe::call(const char* function, const std::string& argument) {
  const std::string answer = with_gil([&] {
    // Kept for as long as Python runs, since it has wrapped some of PyTorch's functions.
    // NOLINTNEXTLINE(*-avoid-non-const-global-variables): the GIL guards it.
    static PyObject* globals = nullptr;
    if (globals == nullptr) {
      // Python changes threads as it loads, and another may finish first.
      Reference loaded(load());
      globals = globals != nullptr ? globals : loaded.release();
    }
    if (!std::exchange(has_called_, true)) {
      required(python().PyObject_CallFunctionObjArgs(
          python().PyDict_GetItemString(globals, "begin"), nullptr));
    }
    const Reference name = required(python().PyUnicode_DecodeFSDefault(function));
    const Reference text = required(python().PyUnicode_DecodeFSDefault(argument.c_str()));
    return string_in(required(python().PyObject_CallFunctionObjArgs(
        python().PyDict_GetItemString(globals, "answer"), name.get(), text.get(), nullptr)));
  });
  if (answer.starts_with('!')) {
    throw std::runtime_error(answer.substr(1));
  }
  return answer;
}

void PytorchProbe::wrap_profiler() {
  // Either this thread sees that it is over, or the one that ends it sees the count.
  ++wrapping().threads;
  const OnExit done([] { --wrapping().threads; });
  if (!wrapping().is_over && has_imported_pytorch() && call("wrap_profiler") == "wrapped") {
    wrapping().is_over = true;
  }
}

void PytorchProbe::end_wrapping() {
  wrapping().is_over = true;
  // A forked child may have the count without the thread.
  for (int tries = 0; tries < 500 && wrapping().threads > 0; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

PytorchProbe::Answer PytorchProbe::check(bool is_for_capture) {
  if (!has_imported_pytorch()) {
    return Answer::no_pytorch;
  }
  const std::string answer = call("check", is_for_capture ? "capture" : "");
  if (answer == "unused") {
    return Answer::no_pytorch;
  }
  return answer == "ready" ? Answer::ready : Answer::compiling;
}

bool PytorchProbe::start() { return call("start") == "known"; }

void PytorchProbe::pause() { call("pause"); }

PytorchProbe::Description PytorchProbe::describe(std::span<const std::string> frames) {
  std::string argument;
  for (const std::string& frame : frames) {
    argument += frame + '\n';
  }
  std::vector<std::string> lines = lines_of(call("describe", argument));
  Description described{.settings = lines.at(0)};
  for (std::string& line : std::span(lines).subspan(1)) {
    std::ranges::replace(line, '\t', '\0');
    described.symbols.push_back(line + '\0');
  }
  return described;
}

PytorchProbe::Findings PytorchProbe::collect(std::int64_t origin_ns,
                                             std::span<const std::int64_t> launches_ns) {
  std::string argument = std::to_string(origin_ns);
  for (const std::int64_t time_ns : launches_ns) {
    argument += ' ' + std::to_string(time_ns);
  }
  const std::vector<std::string> lines = lines_of(call("collect", argument));
  return {lines.at(1), lines.at(0) == "finished"};
}

}  // namespace gpuscope::injection
