#pragma once

#include <sstream>
#include <stdexcept>

namespace motionpiece {

// Input that the caller can fix.
struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

template <typename... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw InputError(message.str());
}

}  // namespace motionpiece
