#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <future>
#include <memory>
#include <mutex>
#include <system_error>
#include <vector>

#include "base/interrupt.h"

namespace motionpiece {

constexpr size_t kRowsPerBlock = 256;

inline size_t blocks_for(size_t rows) { return (rows + kRowsPerBlock - 1) / kRowsPerBlock; }

// Calls work(block, first row, end row) for each block of rows. If several blocks throw, the
// earliest one's error is raised, so the message does not depend on the number of threads.
// `work` calls poll_interrupt() for each row.
template <typename Work>
void for_each_block(size_t rows, size_t threads, Work work) {
  const size_t blocks = blocks_for(rows);
  std::atomic<size_t> next{0};
  std::mutex guard;
  std::exception_ptr error;
  size_t failed_block = blocks;
  auto drain = [&] {
    for (size_t block; (block = next++) < blocks;) {
      try {
        work(block, block * kRowsPerBlock, std::min(rows, (block + 1) * kRowsPerBlock));
      } catch (...) {
        next = blocks;
        std::lock_guard<std::mutex> lock(guard);
        if (block < failed_block) failed_block = block, error = std::current_exception();
      }
    }
  };
  Watch* const watch = Watch::current();
  const auto help = [&] {
    const Watch following(watch);
    drain();
  };
  std::vector<std::future<void>> helpers;
  try {
    for (size_t i = 1; i < std::min(threads, blocks); ++i)
      helpers.push_back(std::async(std::launch::async, help));
  } catch (const std::system_error&) {
    // The threads that did start share the work.
  }
  drain();
  bool stopped = false;
  for (auto& helper : helpers) {
    // The helpers hear of an interrupt only through this thread.
    while (helper.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
      stopped = watch && watch->should_stop();
  }
  if (stopped) throw Interrupted();
  if (error) std::rethrow_exception(error);
}

// Scratch objects that outlive a call, so that encoding one chunk allocates nothing.
template <typename Scratch>
class Pool {
 public:
  // A scratch object whose user threw may be in any state, so it is not put back.
  template <typename Make, typename Use>
  void borrow(Make make, Use use) {
    std::unique_ptr<Scratch> scratch;
    {
      std::lock_guard<std::mutex> lock(guard_);
      if (!idle_.empty()) scratch = std::move(idle_.back()), idle_.pop_back();
    }
    if (!scratch) scratch = make();
    use(*scratch);
    std::lock_guard<std::mutex> lock(guard_);
    idle_.push_back(std::move(scratch));
  }

 private:
  std::mutex guard_;
  std::vector<std::unique_ptr<Scratch>> idle_;
};

}  // namespace motionpiece
