#include "analysis/importers/chrome/json_events.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>

#include "base/text.hpp"

namespace gpuscope::trace {
namespace {

namespace json = simdjson::ondemand;

using Texts = std::deque<std::string>;

std::string_view text_of(json::value value, Texts& unescaped) {
  const std::string_view token = value.raw_json_token();
  if (token.starts_with('"')) {
    // Most strings have no escapes, and need no copy.
    if (token.find('\\') == std::string_view::npos) {
      return token.substr(1, token.rfind('"') - 1);
    }
    return unescaped.emplace_back(value.get_string(true).value());
  }
  return token.starts_with('[') || token.starts_with('{') ? value.raw_json().value()
                                                          : trimmed(token);
}

bool is_object(json::value& value) { return value.raw_json_token().starts_with('{'); }

void read_arguments(json::value value, Arguments& arguments, Texts& unescaped) {
  if (is_object(value)) {
    for (json::field field : value.get_object()) {
      const std::string_view key = field.escaped_key();
      arguments.add(key, text_of(field.value(), unescaped));
    }
  }
}

// These repeat what the correlations say, and are a quarter of a PyTorch trace's events.
bool is_launch_flow(const Event& event) {
  return event.category == "ac2g" || event.category == "async";
}

// False if it is of no use.
bool read_event(json::value value, Event& event, Texts& unescaped) {
  // They are parsed last, since a launch flow needs none.
  std::string_view process = "0";
  std::string_view thread = "0";
  std::string_view start;
  std::string_view length = "0";
  event.arguments.clear();
  event = {.arguments = std::move(event.arguments)};
  for (json::field field : value.get_object()) {
    const std::string_view key = field.escaped_key();
    if (key == "args") {
      // Those of a Python function only number it and its caller.
      if (event.category != "python_function") {
        read_arguments(field.value(), event.arguments, unescaped);
      }
      continue;
    }
    const std::string_view text = text_of(field.value(), unescaped);
    if (key == "ph") {
      event.phase = text.empty() ? '\0' : text.front();
    } else if (key == "cat") {
      event.category = text;
      if (is_launch_flow(event)) {
        return false;
      }
    } else if (key == "name") {
      event.name = text;
    } else if (key == "pid") {
      process = text;
    } else if (key == "tid") {
      thread = text;
    } else if (key == "ts") {
      start = text;
    } else if (key == "dur" && text != "null") {
      length = text;
    } else if (key == "id") {
      event.id = text;
    }
  }
  event.process = track_number(process);
  if (const std::size_t space = process.rfind(' '); space != std::string_view::npos) {
    event.label = process.substr(0, space);
  }
  event.thread = track_number(thread);
  const std::optional<Ns> start_ns = parse_microseconds(start);
  const std::optional<Ns> length_ns = parse_microseconds(length);
  if (start_ns && length_ns) {
    event.span = {*start_ns, *start_ns + *length_ns};
  }
  return true;
}

}  // namespace

struct JsonEvents::Parser {
  json::document parse(std::string& text) {
    if (!simdjson::validate_utf8(text)) {
      std::ranges::replace_if(
          text, [](char byte) { return static_cast<std::uint8_t>(byte) >= 0x80; }, '?');
    }
    text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
    auto document = parser.iterate(text.data(), text.size(), text.capacity());
    // Otherwise sound events would be left out as invalid.
    if (document.error() == simdjson::MEMALLOC) {
      throw std::bad_alloc();
    }
    return std::move(document).value();
  }

  json::parser parser;
};

JsonEvents::JsonEvents() : parser_(std::make_unique<Parser>()) {}

JsonEvents::~JsonEvents() = default;

void JsonEvents::parse_array(std::string& text, std::size_t& done) {
  json::document document = parser_->parse(text);
  for (json::value element : document.get_array()) {
    if (is_object(element)) {
      Event& event = count_ < events_.size() ? events_[count_] : events_.emplace_back();
      count_ += read_event(element, event, texts_) ? 1 : 0;
    }
    ++done;
  }
}

void JsonEvents::parse(JsonBatch& batch) {
  count_ = 0;
  invalid_ = 0;
  texts_.clear();
  std::size_t done = 0;
  try {
    parse_array(batch.text, done);
  } catch (const simdjson::simdjson_error&) {
    // One bad event must not cost its neighbours.
    for (std::size_t at = done; at + 1 < batch.seams.size(); ++at) {
      const std::size_t start = batch.seams[at] + 1;
      const std::string one = batch.text.substr(start, batch.seams[at + 1] - start);
      try {
        parse_array(texts_.emplace_back(fmt::format("[{}]", one)), done);
      } catch (const simdjson::simdjson_error&) {
        ++invalid_;
      }
    }
  }
}

bool JsonEvents::parse_objects(std::string array,
                               const std::function<void(const Arguments&)>& take) try {
  Parser parser;
  Texts unescaped;
  json::document document = parser.parse(array);
  for (auto element : document.get_array()) {
    Arguments facts;
    read_arguments(element.value(), facts, unescaped);
    take(facts);
  }
  return true;
} catch (const simdjson::simdjson_error&) {
  return false;
}

}  // namespace gpuscope::trace
