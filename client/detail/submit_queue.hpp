#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "client/detail/buffer_pool.hpp"
#include "client/detail/submission.hpp"

namespace blaster::client::detail {

enum class WhenFull { wait, refuse };

// Carries requests from the application's threads to the reactor's, and bounds those that are
// unanswered. Each is encoded by its caller into the open batch, so the reactor is woken once for
// all that came while it was busy. Thread-safe.
//
// Invariant: requests and posted work reach the reactor in the order in which they came.
class SubmitQueue {
 public:
  using Work = std::function<void()>;

  struct Batch {
    std::string frames;  // One for each submission, without `id`.
    std::vector<Submission> submissions;
  };

  // `post` hands work to the reactor, where `take` is called with each batch.
  SubmitQueue(const Options& options, std::function<void(Work)> post,
              std::function<void(Batch&)> take);

  // False if it was refused, and is left as it was. One request always fits, however large.
  bool add(Submission& submission, const Request& request, WhenFull when_full);
  bool add(Submission& submission, const UnconfirmedPublish& publish, WhenFull when_full);
  void post(Work work);

  // These requests no longer count against the bounds.
  void release(std::size_t calls, std::size_t payload_bytes);
  void wait_until_released();

 private:
  bool encode(Submission& submission, const auto& record, WhenFull when_full);
  void open_batch();
  void hand_over(const std::shared_ptr<Batch>& batch);

  const std::size_t max_calls_;
  const std::size_t max_bytes_;
  const std::function<void(Work)> post_;
  const std::function<void(Batch&)> take_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::size_t calls_ = 0;
  std::size_t bytes_ = 0;
  Batch* open_ = nullptr;  // Posted, and not yet taken.
  BufferPool<std::shared_ptr<Batch>> spares_;
};

}  // namespace blaster::client::detail
