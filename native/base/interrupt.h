#pragma once

// How a long loop learns that its caller wants it to end, as after Ctrl-C.

#include <atomic>
#include <chrono>
#include <exception>
#include <utility>

namespace motionpiece {

struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

// While one lives, poll_interrupt() on its thread asks the host now and then whether to stop.
class Watch {
 public:
  explicit Watch(bool (*wants_stop)()) : wants_stop_(wants_stop), stopped_(own_flag_) {}

  // For a thread that helps the one that `leader` watches, if any does. Only the leader asks.
  explicit Watch(Watch* leader) : stopped_(leader ? leader->stopped_ : own_flag_) {}

  Watch(const Watch&) = delete;
  ~Watch() { current_ = outer_; }

  static Watch* current() { return current_; }

  bool should_stop() {
    if (wants_stop_ && !stopped_) {
      const Clock::time_point now = Clock::now();
      if (asked_ == Clock::time_point()) asked_ = now;  // so a short call never asks
      if (now - asked_ >= kBetweenQuestions) asked_ = now, stopped_ = wants_stop_();
    }
    return stopped_;
  }

  void poll() {
    if (++polls_ % kPollsPerLook == 0 && should_stop()) throw Interrupted();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kBetweenQuestions{100};
  static constexpr unsigned kPollsPerLook = 8;  // at the clock, which costs more than a poll

  static inline thread_local Watch* current_ = nullptr;

  Watch* outer_ = std::exchange(current_, this);
  bool (*wants_stop_)() = nullptr;
  std::atomic<bool> own_flag_{false};
  std::atomic<bool>& stopped_;
  Clock::time_point asked_;
  unsigned polls_ = 0;
};

// May throw Interrupted. Every loop whose length follows the input calls it, once a chunk or so.
inline void poll_interrupt() {
  if (Watch* watch = Watch::current()) watch->poll();
}

}  // namespace motionpiece
