#pragma once

#include <span>

namespace gpuscope::tune {

enum class CallKind : unsigned char {
  kRead,    // Needs a path and changes nothing.
  kStatus,  // The same, and with AT_EMPTY_PATH it is fstat, which need not be traced.
  kReadLink,
  kChangeFolder,
  kGetFolder,
  kExecute,
  kOpen,
  kCreateEmpty,
  kMake,
  kTruncate,
  kSetAttributes,
  kUnlink,
  kRemoveFolder,
  kRename,
  kLink,
  kBind,
  kConnect,
  kSendTo,
  kSocketName,
};

// Indices of a call's arguments, or -1 for one that it lacks.
struct PathArguments {
  int folder = -1;  // A descriptor. Without `path`, that of the file itself.
  int path = -1;
};

struct TracedCall {  // NOLINT(*.Padding): in the order in which the table reads best.
  long number = 0;
  CallKind kind{};
  PathArguments first;
  int flags = -1;
  bool follows_link = true;  // Unless the flags say otherwise.
  PathArguments second;
};

struct RefusedCall {
  long number = 0;
  int error = 0;
};

// Calls from this number on are newer than these tables, and might write. They give ENOSYS.
inline constexpr long kFirstUnknownCall = 463;

std::span<const TracedCall> traced_calls();
std::span<const RefusedCall> refused_calls();

}  // namespace gpuscope::tune
